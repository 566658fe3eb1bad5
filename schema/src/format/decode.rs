//! Reads the records of one block of calls. The bytes may be damaged or hostile.

use super::bytes::In;
use super::calls::{exit_fields, tag, tail_len};
use super::{Frame, Malformed, Ticks};
use crate::api::Function;

/// The longest signature that a trace may hold.
const MAX_SIGNATURE: usize = 2048;
/// The most functions and sites that one block may define.
const MAX_DEFINITIONS: usize = 1 << 16;

/// Gives the functions and sites of many blocks one identity.
pub trait Catalog {
    fn function(&mut self, signature: &str) -> Result<&'static Function, Malformed>;
    /// The caller's own number for a site.
    fn site(&mut self, function: &'static Function, frame: Frame) -> u32;
}

/// A call that began and returned with nothing between.
pub struct Whole<'a> {
    pub site: u32,
    pub start: Ticks,
    pub end: Ticks,
    /// Its arguments, then its exit's fields.
    pub words: &'a [u64],
    pub tail: &'a [u8],
}

pub enum Record<'a> {
    Thread {
        tid: u32,
        name: &'a [u8],
    },
    /// The caller has had enough whole calls.
    Enough,
    /// Any other call began. When it is `resumed`, an earlier record said so too.
    Entry {
        site: u32,
        start: Ticks,
        resumed: bool,
        args: &'a [u64],
    },
    /// The call that was entered last returned or, without an `end`, had its inputs read.
    Exit {
        end: Option<Ticks>,
        fields: &'a [u64],
        tail: &'a [u8],
    },
}

#[derive(Clone)]
struct Site {
    function: &'static Function,
    number: u32,
    /// Where its last arguments lie in `Decoder::words`, followed by its last exit's fields.
    args: usize,
    fields: usize,
    end: usize,
    /// A bit for each field that is the head of a pointee, and the length of the tail that those give.
    heads: u64,
    tail: usize,
}

#[derive(Clone)]
pub struct Decoder {
    functions: Vec<&'static Function>,
    sites: Vec<Site>,
    words: Vec<u64>,
    ticks: Ticks,
    /// The site of the entry that an exit would close.
    entered: Option<usize>,
    position: usize,
}

impl Decoder {
    pub fn new(first_ticks: Ticks) -> Decoder {
        let (functions, sites, words) = Default::default();
        Decoder { functions, sites, words, ticks: first_ticks, entered: None, position: 0 }
    }

    /// Gives `take` the whole calls in `payload` for as long as it asks for more, and returns the next other
    /// record. The payload may have grown since the last time.
    #[inline(always)]
    pub fn next<'a, C: Catalog>(
        &'a mut self,
        payload: &'a [u8],
        catalog: &mut C,
        mut take: impl FnMut(&C, Whole) -> bool,
    ) -> Result<Option<Record<'a>>, Malformed> {
        let mut input = In(payload.get(self.position..).ok_or(Malformed)?);
        let (mut earlier, mut returned) = (None, true);
        let record = loop {
            let Ok(first) = input.byte() else { break None };
            match first {
                tag::LONG_ENTRY..tag::EXIT => {
                    let code = if first == tag::LONG_ENTRY { input.varint()? } else { (first - tag::ENTRY).into() };
                    let site = self.sites.get_mut((code >> 1) as usize).ok_or(Malformed)?;
                    let words = &mut self.words[site.args..site.end];
                    let (args, fields) = words.split_at_mut(site.fields - site.args);
                    let start = Ticks(self.ticks.0.checked_add(input.varint()?).ok_or(Malformed)?);
                    self.ticks = start;
                    if code & 1 != 0 {
                        let mask = input.fixed(args.len().div_ceil(8))?;
                        apply(&mut input, mask, args)?;
                    }
                    let (None, Some((&next @ (tag::EXIT..), rest))) = (earlier, input.0.split_first()) else {
                        self.entered = Some((code >> 1) as usize);
                        let (start, args) = (
                            start.0.checked_sub(earlier.unwrap_or(0)).map(Ticks).ok_or(Malformed)?,
                            &self.words[site.args..site.fields],
                        );
                        break Some(Record::Entry { site: site.number, start, resumed: earlier.is_some(), args });
                    };
                    (input, self.entered, returned) = (In(rest), None, true);
                    let tail = site.exit(next, &mut input, &mut self.ticks, fields)?;
                    if !take(catalog, Whole { site: site.number, start, end: self.ticks, words, tail }) {
                        break Some(Record::Enough);
                    }
                }
                tag::EXIT.. => {
                    let site = &mut self.sites[self.entered.ok_or(Malformed)?];
                    let fields = &mut self.words[site.fields..site.end];
                    let tail = site.exit(first, &mut input, &mut self.ticks, fields)?;
                    self.entered = self.entered.filter(|_| !returned);
                    break Some(Record::Exit { end: returned.then_some(self.ticks), fields, tail });
                }
                tag::RESUME => earlier = Some(input.varint()?),
                tag::INPUTS => returned = false,
                tag::THREAD => break Some(Record::Thread { tid: input.small()?, name: input.counted()? }),
                _ => input = self.define(first, input, catalog)?,
            }
        };
        self.position = payload.len() - input.0.len();
        Ok(record)
    }

    #[cold]
    fn define<'a>(&mut self, first: u8, mut input: In<'a>, catalog: &mut impl Catalog) -> Result<In<'a>, Malformed> {
        match first {
            _ if self.functions.len() + self.sites.len() >= MAX_DEFINITIONS => return Err(Malformed),
            tag::FUNCTION => {
                let signature = str::from_utf8(input.counted()?).ok().filter(|text| text.len() <= MAX_SIGNATURE);
                self.functions.push(catalog.function(signature.ok_or(Malformed)?)?);
            }
            tag::SITE => {
                let function = *self.functions.get(input.varint()? as usize).ok_or(Malformed)?;
                let frame = Frame { module: input.small()?, offset: input.varint()? };
                let args = self.words.len();
                let fields = args + function.params.len();
                let end = fields + exit_fields(&function.pointees);
                self.words.resize(end, 0);
                let heads = function.pointees.iter().map(|pointee| 1 << pointee.field).sum();
                self.sites.push(Site {
                    function,
                    number: catalog.site(function, frame),
                    args,
                    fields,
                    end,
                    heads,
                    tail: 0,
                });
            }
            _ => return Err(Malformed),
        }
        Ok(input)
    }
}

impl Site {
    /// Reads the exit that began with the byte `first`, and returns its tail.
    #[inline(always)]
    fn exit<'a>(
        &mut self,
        first: u8,
        input: &mut In<'a>,
        ticks: &mut Ticks,
        fields: &mut [u64],
    ) -> Result<&'a [u8], Malformed> {
        let mask = u64::from(first & 0x7f) | input.fixed(fields.len() / 8)? << 7;
        ticks.0 = ticks.0.checked_add(input.varint()?).ok_or(Malformed)?;
        apply(input, mask, fields)?;
        if mask & self.heads != 0 {
            self.tail = tail_len(&self.function.pointees, fields);
        }
        input.bytes(self.tail)
    }
}

/// Changes the words whose bits are set in `mask`.
#[inline(always)]
fn apply(input: &mut In, mut mask: u64, words: &mut [u64]) -> Result<(), Malformed> {
    while mask != 0 {
        let word = words.get_mut(mask.trailing_zeros() as usize).ok_or(Malformed)?;
        *word = input.change(*word)?;
        mask &= mask - 1;
    }
    Ok(())
}
