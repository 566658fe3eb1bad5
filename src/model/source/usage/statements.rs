//! Reads statements and declarations.

use super::expr::Expr;
use super::reader::{BodyReader, Jumps};
use super::values::SymbolicValue;
use crate::model::source::declarations::{DeclarationParser, Parsed, Unreadable};
use crate::model::source::outline::is_attribute_keyword;
use crate::model::source::token::{Token, TokenKind};

impl<'a> BodyReader<'a> {
    pub(super) fn statement(&mut self) -> Parsed<()> {
        self.nested(|reader| {
            let (first, rest) = reader.tokens.split_first().ok_or(Unreadable)?;
            let whole = std::mem::replace(&mut reader.tokens, rest);
            match &*first.text {
                "{" => reader.block(|_| Ok(())),
                "if" => reader.if_statement(),
                "for" => reader.for_loop(),
                "while" => reader.while_loop(),
                "do" => reader.do_loop(),
                "switch" => reader.switch(),
                "return" | "break" | "continue" => reader.jump(&first.text),
                "goto" | "asm" | "__asm" | "__asm__" => Err(Unreadable),
                _ if is_attribute_keyword(first) => reader.group().and_then(|_| reader.statement()),
                _ => {
                    reader.tokens = whole;
                    let tokens = reader.until(";")?;
                    reader.simple_statement(tokens)
                }
            }
        })
    }

    /// Reads up to the closing brace. `labels` reads what may come before each statement.
    fn block(&mut self, labels: impl Fn(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let outer = self.variables.len();
        loop {
            labels(self)?;
            if self.eat("}") {
                self.variables.truncate(outer);
                return Ok(());
            }
            self.statement()?;
        }
    }

    /// A declaration or an expression, without its semicolon.
    pub(super) fn simple_statement(&mut self, tokens: &'a [Token]) -> Parsed<()> {
        let is_unknown_type = matches!(tokens, [first, second, ..]
            if first.word().is_some_and(|word| self.variable_named(word).is_none())
                && (second.kind == TokenKind::Word || second.is("*")));
        if !is_unknown_type && !self.begins_with_type(tokens) {
            return self.value_of(tokens).map(drop);
        }
        for local in DeclarationParser::locals(tokens, self.scope)? {
            let mut value = SymbolicValue::Unknown;
            if let Some(initializer) = local.initializer {
                let given = self.within(initializer, BodyReader::assignment)?;
                value = self.convert(given, &local.ty, local.points_to_const);
            }
            self.declare(&local, value);
        }
        Ok(())
    }

    pub(super) fn begins_with_type(&self, tokens: &[Token]) -> bool {
        let word = tokens.first().and_then(Token::word).filter(|word| self.variable_named(word).is_none());
        word.is_some_and(|word| DeclarationParser::begins_type(word, self.scope))
    }

    fn if_statement(&mut self) -> Parsed<()> {
        let condition = self.group()?;
        let condition = self.condition_of(condition)?;
        let yes = |reader: &mut Self| reader.statement().map(|()| SymbolicValue::Unknown);
        let no = |reader: &mut Self| if reader.eat("else") { yes(reader) } else { Ok(SymbolicValue::Unknown) };
        self.branches(&condition, yes, no).map(drop)
    }

    /// Each case may or may not run, after any of those before it.
    fn switch(&mut self) -> Parsed<()> {
        let selector = self.group()?;
        self.value_of(selector)?;
        self.expect("{")?;
        let (outer, before, jumps) = (self.path.clone(), self.variables.clone(), std::mem::take(&mut self.jumps));
        let maybe = outer.and(&Expr::unknown());
        self.path = maybe.clone();
        self.block(|reader| {
            while reader.is_at("case") || reader.is_at("default") {
                reader.until(":")?;
                reader.spend(before.len())?;
                reader.forget_changes_since(&before);
                reader.path = maybe.clone();
            }
            Ok(())
        })?;
        self.forget_changes_since(&before);
        let Jumps { continues, returns, .. } = self.jumps;
        self.path = if continues || returns { maybe } else { outer };
        self.jumps = Jumps { continues: jumps.continues || continues, returns: jumps.returns || returns, ..jumps };
        Ok(())
    }

    fn jump(&mut self, keyword: &str) -> Parsed<()> {
        let operand = self.until(";")?;
        match keyword {
            "break" => self.jumps.breaks = true,
            "continue" => self.jumps.continues = true,
            _ => {
                let value = self.value_of(operand)?;
                let earlier = self.result.take();
                self.result = Some(match earlier {
                    Some(earlier) => self.either(value, earlier),
                    None => value,
                });
                self.jumps.returns = true;
            }
        }
        self.path = Expr::constant(0);
        Ok(())
    }
}
