//! One run, in one file or several: its processes and facts, and where its calls lie.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use cltrace_schema::format::block::Content;
use cltrace_schema::format::bytes::In;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::format::facts::{Fact, Launch};
use cltrace_schema::format::{ProcessId, record};
use cltrace_schema::settings::Patterns;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::blobs::{Blob, Blobs};
use super::callers::{Libraries, caller_index};
use super::endings::{EndReport, EndReports};
use super::file::{Block, TraceFile};
use super::missing::ExpectedParts;
use super::symbols::{Location, Symbols};
use super::{Notice, Process, Site};
use crate::units::{Bytes, Nanos, Text};

#[derive(Default)]
pub struct Trace {
    pub files: Vec<TraceFile>,
    pub processes: Vec<Process>,
    /// By run.
    pub launches: BTreeMap<u64, Launch>,
    /// The reader has just recorded these files, and answers only for its own rank of a parallel job.
    pub is_own_recording: bool,
    pub(super) end_reports: EndReports,
    pub(super) expected: ExpectedParts,
    /// The files that repeat the processes of another.
    pub(super) copies: BTreeSet<usize>,
    pub symbols: Symbols,
    pub libraries: Libraries,
    pub(super) streams: Vec<Stream>,
    pub(super) checkpoints: Vec<Block>,
    process_numbers: FxHashMap<ProcessId, usize>,
    stream_numbers: FxHashMap<(ProcessId, u32), usize>,
    /// The blocks of facts that may still grow, and how many of their bytes have been read.
    open_facts: Vec<(Block, usize)>,
    blobs: Blobs,
    /// The wall-clock time at which the run's time starts.
    origin: Option<i128>,
    /// The file and offset of each block that failed to load or decode.
    damaged: Mutex<BTreeSet<(usize, u64)>>,
    /// The times between which [`Trace::verify`] has tried the checksums since the last refresh.
    verified: Mutex<Option<(Nanos, Nanos)>>,
    /// For each file, how many of its streams lack a block, or 1 if only the header's count says that one is missing.
    missing_blocks: Vec<usize>,
    newer: BTreeSet<usize>,
    /// By file.
    stop_reasons: BTreeMap<usize, Text>,
    /// For each file, process, content and stream: how many blocks it has, and its highest sequence number.
    block_counts: FxHashMap<(usize, ProcessId, u32, u32), (u64, u64)>,
}

/// The blocks that one writer filled with calls, in order.
pub(super) struct Stream {
    pub process: usize,
    pub blocks: Vec<Block>,
}

impl Trace {
    pub fn open(paths: &[PathBuf]) -> Result<Trace> {
        let mut trace = Trace::default();
        paths.iter().try_for_each(|path| trace.add_file(path))?;
        trace.refresh()?;
        Ok(trace)
    }

    /// Its contents appear with the next [`Trace::refresh`].
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        if !self.files.iter().any(|file| file.path == path) {
            self.files.push(TraceFile::open(path)?);
            self.missing_blocks.push(0);
        }
        Ok(())
    }

    /// Takes in what has been written since the last refresh.
    pub fn refresh(&mut self) -> Result<()> {
        *self.verified.get_mut() = None;
        for stream in &mut self.streams {
            stream.blocks.iter_mut().for_each(|block| reread(&self.files, block));
        }
        for index in 0..self.files.len() {
            let file = &mut self.files[index];
            for block in file.scan(index).with_context(|| format!("cannot read {}", file.path.display()))? {
                self.add_block(block);
            }
        }
        // A call is written after the facts and blobs that it refers to, so these are read last.
        self.blobs.blocks.iter_mut().for_each(|block| reread(&self.files, block));
        self.read_facts();
        for stream in &mut self.streams {
            stream.blocks.sort_by_key(|block| block.header.sequence);
        }
        self.align_clocks();
        self.count_missing_blocks();
        self.resolve_endings();
        Ok(())
    }

    fn add_block(&mut self, block: Block) {
        let header = &block.header;
        let process = (header.process != 0).then(|| self.process_number(header.process, block.file));
        if let Some(process) = process.map(|number| &mut self.processes[number]) {
            // A copy of a file adds nothing.
            if process.file != block.file {
                self.copies.insert(block.file);
                return;
            }
            process.clock.add(header.pair());
            let key = (block.file, header.process, header.content, header.stream);
            let (count, highest) = self.block_counts.entry(key).or_default();
            (*count, *highest) = (*count + 1, u64::from(header.sequence).max(*highest));
        }
        match (header.content(), process) {
            (Some(Content::Calls), Some(process)) => {
                let number = *self.stream_numbers.entry((header.process, header.stream)).or_insert_with(|| {
                    self.streams.push(Stream { process, blocks: Vec::new() });
                    self.streams.len() - 1
                });
                self.streams[number].blocks.push(block);
            }
            (Some(Content::Facts), _) => self.open_facts.push((block, 0)),
            (Some(Content::Blobs), _) => self.blobs.blocks.push(block),
            (Some(Content::Checkpoint), _) => self.checkpoints.push(block),
            _ => _ = self.newer.insert(block.file),
        }
    }

    fn process_number(&mut self, id: ProcessId, file: usize) -> usize {
        *self.process_numbers.entry(id).or_insert_with(|| {
            self.processes.push(Process { id, file, ..Process::default() });
            self.processes.len() - 1
        })
    }

    /// The index of a process in [`Trace::processes`].
    pub fn find_process(&self, id: ProcessId) -> Option<usize> {
        self.process_numbers.get(&id).copied()
    }

    fn read_facts(&mut self) {
        for (mut block, done) in std::mem::take(&mut self.open_facts) {
            reread(&self.files, &mut block);
            let mut payload = Vec::new();
            self.load(&block, &mut payload);
            let mut input = In(payload.get(done..).unwrap_or_default());
            while !input.0.is_empty() {
                match record::decode(&mut input) {
                    Ok(Some(fact)) => self.add_fact(block.file, block.header.process, fact),
                    Ok(None) => _ = self.newer.insert(block.file),
                    Err(_) => {
                        self.note_damage(&block);
                        break;
                    }
                }
            }
            if !block.header.is_sealed() {
                self.open_facts.push((block, payload.len()));
            }
        }
    }

    /// Takes in a fact about the run that is not in its files yet.
    pub fn assume(&mut self, facts: &[Fact]) {
        if !self.files.is_empty() {
            facts.iter().for_each(|fact| self.add_fact(0, 0, fact.clone()));
            self.resolve_endings();
        }
    }

    /// Keeps only the program of each command line, for output that is published.
    pub fn forget_arguments(&mut self) {
        self.launches.values_mut().for_each(|launch| launch.command.truncate(1));
        self.processes.iter_mut().for_each(|process| process.info.command.truncate(1));
    }

    fn add_end_report(&mut self, file: usize, pid: u32, time: u64, report: EndReport) {
        self.end_reports.entry(self.pid_in(file, pid)).or_default().push((time, report));
    }

    fn add_fact(&mut self, file: usize, process: ProcessId, fact: Fact) {
        let run = self.files[file].header.run;
        match (fact, self.find_process(process).map(|number| &mut self.processes[number])) {
            (Fact::Launch(launch), _) => _ = self.launches.insert(run, launch),
            (Fact::Symbols { module, offsets }, _) => self.symbols.store(module, offsets),
            (Fact::Ended(ended), _) => self.add_end_report(file, ended.pid, ended.time, EndReport::Ended(ended)),
            (Fact::Executed { pid, started, time }, _) => {
                self.add_end_report(file, pid, time, EndReport::Executed { started })
            }
            (Fact::Unrecorded { reason }, _) => _ = self.expected.unrecorded.insert(reason.into()),
            (Fact::Files { names }, _) => _ = self.expected.files.insert(run, names),
            (Fact::SetAside { name }, _) => self.expected.set_aside.push((file, name)),
            (Fact::Stopped { reason }, _) => _ = self.stop_reasons.insert(file, reason.into()),
            (Fact::Job(job), None) => self.expected.ranks.push(job),
            (_, None) => {}
            (Fact::Process(info), Some(process)) => process.info = info,
            (Fact::Clock(pair), Some(process)) => process.clock.add(pair),
            (Fact::Module { id, module }, Some(process)) => _ = process.modules.insert(id, module),
            (Fact::Stack { id, frames }, Some(process)) => _ = process.stacks.insert(id, frames),
            (Fact::ScriptStack { id, native, frames }, Some(process)) => {
                _ = process.scripts.insert(id, (native, frames))
            }
            (Fact::Untraced { function }, Some(process)) => _ = process.untraced.insert(function.into()),
            (Fact::Lifetime(lifetime), Some(process)) => process.lifetime = Some(lifetime),
            (Fact::Busy { flags }, Some(process)) => process.was_in_tracer = flags.iter().any(|flag| *flag != 0),
            (Fact::Callers { backtrace }, Some(process)) => process.asked_backtraces = Some(Patterns::new(&backtrace)),
            (Fact::Job(job), Some(process)) => process.job = Some(job),
            (Fact::Exited { status }, Some(process)) => process.exited = Some(status),
        }
    }

    /// Puts all processes on one time axis. Those of one machine share its monotonic clock exactly;
    /// between machines, the wall clock is all there is.
    fn align_clocks(&mut self) {
        let machine = |process: &Process| self.files[process.file].header.machine;
        let mut offsets = FxHashMap::default();
        for process in self.processes.iter().filter(|process| process.info.pid != 0) {
            offsets.entry(machine(process)).or_insert(i128::from(process.info.realtime_offset));
        }
        let offsets: Vec<_> =
            self.processes.iter().map(|process| offsets.get(&machine(process)).copied().unwrap_or(0)).collect();
        let starts = self
            .processes
            .iter()
            .zip(&offsets)
            .filter_map(|(process, offset)| Some(i128::from(process.clock.first_nanos()?) + offset));
        self.origin = self.origin.or(starts.min());
        for (process, offset) in self.processes.iter_mut().zip(offsets) {
            process.clock.finish(offset - self.origin.unwrap_or(0));
        }
    }

    /// No call that is entered in the block began earlier.
    pub(super) fn start_of(&self, stream: &Stream, block: &Block) -> Nanos {
        self.processes[stream.process].clock.time_of(block.header.first_ticks)
    }

    /// The index in the stream of the first block that may hold a call from `time` on.
    pub(super) fn first_block(&self, stream: &Stream, time: Nanos) -> usize {
        stream.blocks.partition_point(|block| self.start_of(stream, block) < time).saturating_sub(1)
    }

    /// Loads a block's records. A damaged block has none, and is reported by [`Trace::notices`].
    pub fn load(&self, block: &Block, payload: &mut Vec<u8>) {
        if self.files[block.file].load(block, payload).is_err() {
            payload.clear();
            self.note_damage(block);
        }
    }

    /// Tries the checksums of the calls between two times, so that [`Trace::notices`] knows of damage that a
    /// walk has yet to reach, or will skip. A blob has no time, and is tried along with the whole trace.
    pub fn verify(&self, from: Nanos, to: Nanos) {
        let mut verified = self.verified.lock();
        if verified.is_some_and(|(first, last)| first <= from && to <= last) {
            return;
        }
        *verified = Some((from, to));
        let mut stored = Vec::new();
        let between = self.streams.iter().flat_map(|stream| {
            stream.blocks[self.first_block(stream, from)..]
                .iter()
                .take_while(move |block| self.start_of(stream, block) <= to)
        });
        let blobs = self.blobs.blocks.iter().filter(|_| (from, to) == (Nanos(0), Nanos::MAX));
        for block in between.chain(blobs).filter(|block| block.header.is_sealed()) {
            stored.clear();
            if self.files[block.file].load_stored(block, &mut stored).is_err() {
                self.note_damage(block);
            }
        }
    }

    pub(super) fn note_damage(&self, block: &Block) {
        let is_the_cut = block.offset + u64::from(block.header.span) > self.files[block.file].len;
        if !(is_the_cut && self.files[block.file].is_cut()) {
            self.damaged.lock().insert((block.file, block.offset));
        }
    }

    pub fn blob(&self, key: u64) -> Option<Blob> {
        self.blobs.get(self, key)
    }

    pub fn evidence(&self, key: u64) -> Arc<[Evidence]> {
        self.blobs.evidence(self, key)
    }

    /// The stack with this id where one was taken, and else just the call site.
    pub fn backtrace(&self, site: &Site, stack: u32) -> Vec<Location> {
        let process = &self.processes[site.process];
        let (native, script) =
            process.scripts.get(&stack).map_or((stack, &[][..]), |(native, script)| (*native, script));
        let frames = process.stacks.get(&native).map_or(std::slice::from_ref(&site.frame), Vec::as_slice);
        let mut backtrace = super::symbols::below_script(self.symbols.backtrace(process, frames), script);
        backtrace.iter_mut().for_each(|frame| frame.is_library = self.libraries.hold(frame));
        backtrace
    }

    /// The user's own line in that backtrace, or the best that it has.
    pub fn caller(&self, site: &Site, stack: u32) -> Location {
        let mut backtrace = self.backtrace(site, stack);
        backtrace.swap_remove(caller_index(&backtrace))
    }

    /// The wall-clock time at which the run's time starts, in nanoseconds since 1970.
    pub fn unix_origin(&self) -> i64 {
        self.origin.unwrap_or(0) as i64
    }

    pub fn with_libraries(self, libraries: &Libraries) -> Trace {
        Trace { libraries: libraries.clone(), ..self }
    }

    pub fn has_writers(&self) -> bool {
        self.files.iter().any(TraceFile::has_writers)
    }

    /// Whether it had a writer when it was read.
    pub fn is_live(&self) -> bool {
        self.files.iter().any(|file| file.is_live)
    }

    /// What is wrong with the trace. Damage inside a block is known only once the block has been read.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let path = || file.path.clone();
            if file.is_cut() {
                notices.push(Notice::Cut { path: path(), missing: Bytes(file.header.length - file.len) });
            }
            if file.header.stopped != 0 {
                let of_errno = || std::io::Error::from_raw_os_error(file.header.stopped as i32).to_string();
                let reason = self.stop_reasons.get(&index).map_or_else(of_errno, Text::to_string);
                notices.push(Notice::Stopped { path: path(), reason });
            }
            let places = self.damage_count(index);
            if places > 0 {
                notices.push(Notice::Damaged { path: path(), places });
            }
            if self.newer.contains(&index) {
                notices.push(Notice::Newer { path: path() });
            }
        }
        let untraced: BTreeSet<_> = self.processes.iter().flat_map(|process| &process.untraced).collect();
        notices.extend(untraced.into_iter().cloned().map(Notice::Untraced));
        notices.extend(self.missing());
        notices
    }

    /// Whether some of the program's calls are known to be missing.
    pub fn has_loss(&self) -> bool {
        (0..self.files.len()).any(|file| self.has_loss_in(file))
    }

    pub fn has_loss_in(&self, index: usize) -> bool {
        let file = &self.files[index];
        file.is_cut() || file.header.stopped != 0 || self.damage_count(index) > 0
    }

    fn damage_count(&self, index: usize) -> usize {
        let file = &self.files[index];
        let between = file.damage.iter().filter(|range| range.end < file.len || !file.is_cut()).count();
        let within = self.damaged.lock().range((index, 0)..(index + 1, 0)).count();
        (between + within).max(if file.is_cut() { 0 } else { self.missing_blocks[index] })
    }

    /// Zeroed blocks look like unused space. But the header counts the blocks, and they leave a gap in their stream.
    fn count_missing_blocks(&mut self) {
        self.missing_blocks = vec![0; self.files.len()];
        for ((file, ..), (count, highest)) in &self.block_counts {
            self.missing_blocks[*file] += usize::from(*count != highest + 1 && !self.files[*file].is_live);
        }
        for (missing, file) in self.missing_blocks.iter_mut().zip(&self.files) {
            *missing = usize::from(file.lost_blocks() > 0).max(*missing);
        }
    }
}

/// Brings the header of a live block up to date.
fn reread(files: &[TraceFile], block: &mut Block) {
    if !block.header.is_sealed() {
        block.header = files[block.file].block_header(block.offset).unwrap_or(block.header);
    }
}
