//! cltrace's own calls to OpenCL, for the shim's queries and for the command's replays.
//!
//! [`OpenCl`] has a method for each function that a loader exports, derived from the API table. An array and its
//! count become a slice, where an empty one is NULL. A status becomes a [`Result`]. A `clGet*Info` function gives a
//! [`Query`], and one that lists objects gives a `Vec`.
//!
//! # Safety
//! Each method needs what the specification asks of its function: live handles, pointers that reach as far as their
//! sizes say, and arrays that share a count all of that length or empty.

use std::ffi::CStr;
use std::fmt;
use std::mem::transmute;

use cltrace_schema::api::MAX_PARAMS;
use cltrace_schema::cl::{CL_INVALID_OPERATION, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS};
use cltrace_schema::names::Status;
pub use derived::OpenCl;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// No query has more parameters than this before `param_value_size`.
const MAX_QUERY_PARAMS: usize = 5;
/// A driver that states a longer answer is wrong.
const MAX_ANSWER: u64 = 1 << 28;

pub type Handle = u64;
pub type Result<T> = std::result::Result<T, CallError>;

/// A function that loaders export.
#[derive(Debug, Clone, Copy)]
pub struct LoaderFunction {
    /// Its index in a loader's dispatch table.
    pub slot: usize,
    pub name: &'static CStr,
}

#[derive(Debug)]
pub struct CallError {
    function: LoaderFunction,
    /// `None` if the loader lacks the function.
    status: Option<i32>,
}

impl CallError {
    pub fn status(&self) -> i32 {
        self.status.unwrap_or(CL_INVALID_OPERATION)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.function.name.to_string_lossy();
        match self.status {
            Some(status) => write!(f, "{name} failed with {}", Status(status)),
            None => write!(f, "the OpenCL loader has no {name}"),
        }
    }
}

impl std::error::Error for CallError {}

/// A way to reach a loader's functions.
pub trait Dispatch: Copy {
    /// Returns the function's result register, or `None` if the loader lacks it.
    ///
    /// # Safety
    /// `args` are valid arguments of the function.
    unsafe fn invoke(self, function: LoaderFunction, args: &[u64]) -> Option<u64>;
}

impl<T: Dispatch> OpenCl for T {}

/// Calls any OpenCL function, and returns its result register.
///
/// # Safety
/// `address` is that of an OpenCL function, and `args` are valid arguments of it.
#[inline(always)]
pub unsafe fn call_address(address: usize, args: &[u64]) -> u64 {
    type InRegisters = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
    #[rustfmt::skip]
    type AnyFunction = unsafe extern "C-unwind" fn(
        u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64,
    ) -> u64;
    let words: [u64; MAX_PARAMS] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = words;
    // SAFETY: the caller's promise. An OpenCL function takes only integers and pointers, and in every 64-bit Linux
    // ABI it ignores the arguments after its own.
    unsafe {
        match args.len() {
            ..=6 => transmute::<usize, InRegisters>(address)(a, b, c, d, e, f),
            _ => transmute::<usize, AnyFunction>(address)(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p),
        }
    }
}

/// A `clGet*Info` call that has not been made yet. Its object must outlive it.
pub struct Query<D> {
    dispatch: D,
    function: LoaderFunction,
    /// The arguments up to `param_value_size`, with room for the three after them.
    args: [u64; MAX_QUERY_PARAMS + 3],
    given: usize,
}

impl<D: Dispatch> Query<D> {
    /// # Safety
    /// `given` are valid arguments of the function, up to `param_value_size`.
    #[inline]
    pub unsafe fn new(dispatch: D, function: LoaderFunction, given: &[u64]) -> Query<D> {
        let mut args = [0; MAX_QUERY_PARAMS + 3];
        args[..given.len()].copy_from_slice(given);
        Query { dispatch, function, args, given: given.len() }
    }

    #[inline]
    fn ask(&self, answer: &mut [u8], size: Option<&mut u64>) -> Result<()> {
        let mut args = self.args;
        args[self.given..][..3].copy_from_slice(&[answer.len() as u64, answer.word(), size.word()]);
        // SAFETY: the promise made to `new`, and each output is as large as is stated.
        unsafe { check(self.dispatch, self.function, &args[..self.given + 3]) }
    }

    /// The size of the answer in bytes.
    pub fn size(&self) -> Result<u64> {
        let mut size = 0;
        self.ask(&mut [], Some(&mut size)).map(|()| size)
    }

    /// Gives the driver `answer` to fill, which it may read too, as for `CL_PROGRAM_BINARIES`.
    #[inline]
    pub fn fill<T: FromBytes + IntoBytes + ?Sized>(&self, answer: &mut T) -> Result<()> {
        self.ask(answer.as_mut_bytes(), None)
    }

    #[inline]
    pub fn value<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        let mut value = T::new_zeroed();
        self.fill(&mut value).map(|()| value)
    }

    /// An answer of any length: bytes, handles or sizes.
    pub fn array<T: FromBytes + IntoBytes>(&self) -> Result<Vec<T>> {
        let mut items = zeroed(self.function, self.size()?.min(MAX_ANSWER) as usize / size_of::<T>())?;
        if !items.is_empty() {
            self.fill(&mut items[..])?;
        }
        Ok(items)
    }

    pub fn text(&self) -> Result<String> {
        let bytes = self.array::<u8>()?;
        Ok(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned())
    }
}

/// Unlike `vec!`, it does not end the process when memory runs out.
fn zeroed<T: FromZeros>(function: LoaderFunction, count: usize) -> Result<Vec<T>> {
    T::new_vec_zeroed(count).map_err(|_| CallError { function, status: Some(CL_OUT_OF_HOST_MEMORY) })
}

#[inline]
fn succeeded(function: LoaderFunction, status: i32) -> Result<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(CallError { function, status: Some(status) }) }
}

/// # Safety
/// `args` are valid arguments of the function.
#[inline]
unsafe fn result_of(dispatch: impl Dispatch, function: LoaderFunction, args: &[u64]) -> Result<u64> {
    // SAFETY: the caller's promise.
    unsafe { dispatch.invoke(function, args) }.ok_or(CallError { function, status: None })
}

/// # Safety
/// `args` are valid arguments of the function, which returns a status.
#[inline]
unsafe fn check(dispatch: impl Dispatch, function: LoaderFunction, args: &[u64]) -> Result<()> {
    // SAFETY: the caller's promise.
    succeeded(function, unsafe { result_of(dispatch, function, args) }? as i32)
}

/// # Safety
/// `given` are valid arguments of the function, up to `errcode_ret`.
unsafe fn create(dispatch: impl Dispatch, function: LoaderFunction, given: &[u64]) -> Result<u64> {
    let mut status = CL_SUCCESS;
    // SAFETY: the caller's promise.
    let created = unsafe { result_of(dispatch, function, &[given, &[Some(&mut status).word()]].concat()) }?;
    succeeded(function, status).map(|()| created)
}

/// # Safety
/// `given` are valid arguments of the function, up to the capacity of its list of `T`.
unsafe fn list<T: FromZeros>(dispatch: impl Dispatch, function: LoaderFunction, given: &[u64]) -> Result<Vec<T>> {
    let fill = |items: &mut [T]| {
        let mut count = 0u32;
        let outputs = [items.len() as u64, items.word(), Some(&mut count).word()];
        // SAFETY: the caller's promise, and the outputs are as large as is stated.
        unsafe { check(dispatch, function, &[given, &outputs].concat()) }.map(|()| count as usize)
    };
    let mut items = zeroed(function, fill(&mut [])?)?;
    if !items.is_empty() {
        fill(&mut items)?;
    }
    Ok(items)
}

/// The count that several arrays share, any of which may be NULL.
fn longest<const N: usize>(lengths: [usize; N]) -> u64 {
    lengths.into_iter().max().unwrap_or(0) as u64
}

/// An argument as the 64 bits in which it is passed.
trait Word {
    fn word(self) -> u64;
}

macro_rules! words {
    ($($(<$generic:ident>)? for $type:ty: |$value:ident| $word:expr;)*) => {$(
        impl$(<$generic>)? Word for $type {
            #[inline]
            fn word(self) -> u64 {
                let $value = self;
                ($word) as u64
            }
        }
    )*};
}

words! {
    for bool: |flag| flag;
    for i32: |number| number;
    for u32: |number| number;
    for u64: |number| number;
    for *const u8: |pointer| pointer;
    for &CStr: |text| text.as_ptr();
    <T> for &T: |value| std::ptr::from_ref(value);
    <T> for Option<&mut T>: |output| output.map_or(std::ptr::null_mut(), std::ptr::from_mut);
    <T> for &[T]: |items| if items.is_empty() { std::ptr::null() } else { items.as_ptr() };
    <T> for &mut [T]: |items| if items.is_empty() { std::ptr::null_mut() } else { items.as_mut_ptr() };
}

#[allow(clippy::too_many_arguments, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]
mod derived {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/opencl.rs"));
}
