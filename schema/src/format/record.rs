//! The encoding of facts and evidence: a length, then a value in postcard's wire format.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Malformed;
use super::bytes::{In, MAX_VARINT, Out};

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(value).expect("postcard encodes every record");
    let mut length = [0; MAX_VARINT];
    let mut out = Out::new(&mut length);
    out.varint(body.len() as u64);
    let written = out.written();
    [&length[..written], &body].concat()
}

/// The most bytes of a record from [`encode_short`].
pub const SHORT: usize = 48;

/// Encodes a value of a few numbers without allocating, as a signal handler must.
pub fn encode_short<'a>(value: &impl Serialize, buffer: &'a mut [u8; SHORT]) -> &'a [u8] {
    let length = postcard::to_slice(value, &mut buffer[1..]).expect("a few numbers fit").len();
    buffer[0] = length as u8;
    &buffer[..=length]
}

/// Reads one record. It is `None` for a variant that this version does not know.
pub fn decode<T: DeserializeOwned>(input: &mut In) -> Result<Option<T>, Malformed> {
    Ok(postcard::from_bytes(input.counted()?).ok())
}
