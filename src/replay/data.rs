//! The data of a transfer, and how it is loaded from the trace.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cltrace_schema::format::ProcessId;
use cltrace_schema::format::data::{PIECE_SIZE, Piece};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use zerocopy::FromZeros;

use crate::read::Trace;
use crate::read::file::Block;

/// How many expanded blocks of a compacted trace are kept.
const CACHED_BLOCKS: usize = 16;
const DAMAGED: &str = "the trace is damaged: some of its data is missing";

#[derive(Clone)]
pub struct Data {
    pub size: u64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Unknown,
    Bytes(Rc<Vec<u8>>),
    Pieces(ProcessId, Rc<[Piece]>),
}

pub struct DataStore<'t> {
    trace: &'t Trace,
    /// By process, stream and sequence.
    blocks: FxHashMap<(ProcessId, u32, u32), &'t Block>,
    /// By file and offset. The one that was used last comes last.
    expanded: RefCell<IndexMap<(usize, u64), Vec<u8>>>,
}

impl Data {
    pub fn of(bytes: Vec<u8>) -> Data {
        Data { size: bytes.len() as u64, content: Content::Bytes(bytes.into()) }
    }

    /// Data that the trace has not given, or not yet.
    pub fn unknown(size: u64) -> Data {
        Data { size, content: Content::Unknown }
    }

    pub fn stored(process: ProcessId, pieces: Rc<[Piece]>) -> Data {
        Data { size: pieces.iter().map(|piece| u64::from(piece.len)).sum(), content: Content::Pieces(process, pieces) }
    }

    pub fn is_known(&self) -> bool {
        self.size == 0 || !matches!(self.content, Content::Unknown)
    }
}

impl<'t> DataStore<'t> {
    pub fn new(trace: &'t Trace) -> DataStore<'t> {
        let blocks = trace.files.iter().flat_map(|file| &file.data);
        let blocks = blocks.map(|block| ((block.header.process, block.header.stream, block.header.sequence), block));
        DataStore { trace, blocks: blocks.collect(), expanded: RefCell::default() }
    }

    /// Tries every checksum. Later loads rely on that.
    pub fn verify(&self) -> Result<()> {
        let files = &self.trace.files;
        let is_whole = |stored: &mut Vec<u8>, block: &&Block| {
            stored.clear();
            files[block.file].load_stored(block, stored).is_ok()
        };
        let blocks = Vec::from_iter(self.blocks.values().copied());
        ensure!(blocks.par_iter().map_init(Vec::new, is_whole).all(|is_whole| is_whole), DAMAGED);
        Ok(())
    }

    /// Fails unless the trace has all of the data.
    pub fn check(&self, data: &Data) -> Result<()> {
        match &data.content {
            Content::Pieces(process, pieces) => {
                pieces.iter().try_for_each(|piece| self.find(*process, piece).map(drop))
            }
            _ if data.is_known() => Ok(()),
            _ => bail!(DAMAGED),
        }
    }

    fn find(&self, process: ProcessId, piece: &Piece) -> Result<&'t Block> {
        let block = self.blocks.get(&(process, piece.stream, piece.sequence)).context(DAMAGED)?;
        let size = if block.header.expanded == 0 { block.header.committed } else { block.header.expanded };
        ensure!(piece.len as usize <= PIECE_SIZE && piece.offset.saturating_add(piece.len) <= size, DAMAGED);
        Ok(block)
    }

    pub fn load(&self, data: &Data) -> Result<Vec<u8>> {
        self.check(data)?;
        let mut bytes = u8::new_vec_zeroed(data.size as usize).map_err(|_| anyhow!("there is not enough memory"))?;
        self.load_into(data, &mut bytes).map(|()| bytes)
    }

    pub fn load_into(&self, data: &Data, mut bytes: &mut [u8]) -> Result<()> {
        ensure!(data.size == bytes.len() as u64 && data.is_known(), DAMAGED);
        match &data.content {
            Content::Pieces(process, pieces) => pieces.iter().try_for_each(|piece| {
                self.load_piece(*process, piece, bytes.split_off_mut(..piece.len as usize).context(DAMAGED)?)
            })?,
            Content::Bytes(own) => bytes.copy_from_slice(own),
            Content::Unknown => {}
        }
        Ok(())
    }

    /// It loads one piece at a time, which stays in the processor's cache.
    pub fn equals(&self, data: &Data, mut bytes: &[u8]) -> Result<bool> {
        let Content::Pieces(process, pieces) = &data.content else { return Ok(self.load(data)? == bytes) };
        let mut buffer = vec![0; PIECE_SIZE.min(data.size as usize)];
        for piece in pieces.iter() {
            let loaded = buffer.get_mut(..piece.len as usize).context(DAMAGED)?;
            self.load_piece(*process, piece, loaded)?;
            if bytes.split_off(..loaded.len()) != Some(loaded) {
                return Ok(false);
            }
        }
        Ok(bytes.is_empty())
    }

    fn load_piece(&self, process: ProcessId, piece: &Piece, bytes: &mut [u8]) -> Result<()> {
        let block = self.find(process, piece)?;
        let file = &self.trace.files[block.file];
        if block.header.expanded == 0 {
            return file.load_part(block, piece.offset, bytes).map_err(|_| anyhow!(DAMAGED));
        }
        let (mut expanded, key) = (self.expanded.borrow_mut(), (block.file, block.offset));
        let mut payload = expanded.shift_remove(&key).unwrap_or_default();
        if payload.is_empty() {
            file.load(block, &mut payload).map_err(|_| anyhow!(DAMAGED))?;
        }
        bytes.copy_from_slice(
            payload.get(piece.offset as usize..).and_then(|rest| rest.get(..bytes.len())).context(DAMAGED)?,
        );
        if expanded.len() >= CACHED_BLOCKS {
            expanded.shift_remove_index(0);
        }
        expanded.insert(key, payload);
        Ok(())
    }
}
