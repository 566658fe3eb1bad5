//! Records a call once where it passes two wrappers: an export or a `dlsym` stub, and then the layer.

use std::cell::Cell;

thread_local! {
    static TOKEN: Cell<Token> = const { Cell::new(Token::NONE) };
}

/// Says which function's call is on its way down to the layer. The layer takes the token, so calls from the driver's
/// callbacks are recorded again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token(u32);

impl Token {
    const NONE: Token = Token(0);

    #[inline(always)]
    fn of(slot: usize) -> Token {
        Token(slot as u32 + 1)
    }
}

/// Begins a call. With the `slot` of its function, the layer will not record it. Returns the token to [`restore`].
#[inline(always)]
pub fn send(slot: Option<usize>) -> Token {
    slot.map_or(TOKEN.get(), |slot| TOKEN.replace(Token::of(slot)))
}

/// Begins a call below the layer, which must record the calls of any callback. Returns the token to [`restore`].
#[inline(always)]
pub(super) fn clear() -> Token {
    TOKEN.replace(Token::NONE)
}

#[inline(always)]
pub fn restore(outer: Token) {
    TOKEN.set(outer);
}

/// For the layer: whether to forward a call without recording it. While a token is out, a call to another function
/// comes from the loader or a layer above, and is not the program's.
#[inline(always)]
pub fn take(slot: usize) -> bool {
    let token = TOKEN.get();
    if token == Token::of(slot) {
        TOKEN.set(Token::NONE);
    }
    token != Token::NONE
}
