//! Programs, with their sources and how their builds went.

use std::rc::Rc;
use std::sync::Arc;

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;
use serde::{Deserialize, Serialize};
use serde_with::{As, Same};

use super::kernel::demangled;
use super::objects::{ObjectId, Objects};
use super::source::parameter::Parameter;
use super::source::usage::Usage;
use super::source::{Compilation, Include, SourceFile, Sources};
use crate::read::stored::Shared;
use crate::read::{Call, Origin, Trace};
use crate::units::Text;

/// Of a link with more compiled programs, the rest are not kept.
const MAX_PARTS: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub id: ObjectId,
    pub made: Origin,
    pub code: Code,
    /// The latest build, compile or link.
    #[serde(with = "As::<Option<Shared>>")]
    pub build: Option<Rc<Build>>,
    /// The program's own source, where `--override` has put another in its place.
    #[serde(with = "As::<Option<Shared>>")]
    pub overridden: Option<Rc<SourceFile>>,
    /// The options that the driver will get for the next build, in place of the program's own.
    pub next_options: Option<Text>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Code {
    #[serde(with = "As::<Shared>")]
    Source(Rc<SourceFile>),
    /// An intermediate language, such as SPIR-V.
    Il(Rc<[u8]>),
    /// The bytes in all its binaries.
    Binary(u64),
    BuiltIn,
    /// The compiled programs in it, also those that came in through libraries.
    #[serde(with = "As::<Vec<Shared>>")]
    Linked(Vec<Rc<Program>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub origin: Origin,
    /// As the driver got them, and as the program gave them.
    pub options: Text,
    pub own_options: Vec<u8>,
    /// What the call returned.
    pub status: i32,
    /// It was `clCompileProgram`, which makes no executable.
    pub only_compiles: bool,
    /// Empty while a build with a callback is running.
    pub logs: Vec<DeviceLog>,
    pub kernel_names: Option<Vec<Text>>,
    /// The blob with the binary for each device, under `--binaries`.
    pub binaries: Vec<u64>,
    /// Each included name, with the file if it was found.
    #[serde(with = "As::<Vec<(Same, Option<Shared>)>>")]
    pub includes: Vec<Include>,
    /// How many of the first `includes` are headers that `clCompileProgram` was given.
    headers: usize,
    /// False if the trace lacks the options, or the name of a header.
    is_whole: bool,
}

/// How a build went on one device.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceLog {
    pub device: u64,
    pub device_name: Text,
    address_bits: Option<u64>,
    pub status: i32,
    pub text: Text,
}

impl Program {
    pub(super) fn made_by(call: &Call, id: ObjectId, objects: &Objects, sources: &Sources) -> Program {
        let program = |address| objects.get(address)?.program().cloned();
        let code = match (call.texts("strings"), call.bytes("il"), call.words("input_programs"), call.words("lengths"))
        {
            (Some(mut keys), ..) => {
                // Key 0 is a string that is missing, and stands for all those past the recorder's limit.
                keys.extend(call.arg("count").filter(|count| *count > keys.len() as u64).map(|_| 0));
                Code::Source(sources.file(call.trace, None, &keys))
            }
            (_, Some(il), ..) => Code::Il(il.into()),
            (_, _, Some(inputs), _) => Code::Linked(parts(inputs.into_iter().filter_map(program))),
            _ if call.arg("kernel_names").is_some() => Code::BuiltIn,
            (.., lengths) => Code::Binary(lengths.into_iter().flatten().fold(0, u64::saturating_add)),
        };
        Program { id, made: call.origin(), code, build: None, overridden: None, next_options: None }
    }

    pub fn source(&self) -> Option<&Rc<SourceFile>> {
        if let Code::Source(source) = &self.code { Some(source) } else { None }
    }

    /// What the compiler was given for its own source. `None` unless the trace holds that, and it compiled.
    fn compilation(&self) -> Option<Compilation<'_>> {
        let build = self.build.as_ref().filter(|build| build.is_whole && !build.has_failed())?;
        let (headers, includes) = build.includes.split_at_checked(build.headers)?;
        let first = build.logs.first().and_then(|log| log.address_bits);
        let address_bits = first.filter(|_| build.logs.iter().all(|log| log.address_bits == first));
        Some(Compilation { source: self.source()?, options: &build.options, headers, includes, address_bits })
    }

    /// The compilation that a kernel came from. A link may have parts that are binaries, or that are not in the
    /// trace, so there it takes a definition that the compiler certainly saw, and in one part only.
    fn compilation_of(&self, symbol: &str) -> Option<Compilation<'_>> {
        let Code::Linked(parts) = &self.code else { return self.compilation() };
        let compilations = parts.iter().filter_map(|part| part.compilation());
        let mut defining = compilations.filter(|compilation| compilation.unit().certainly_defines(symbol));
        defining.next().filter(|_| defining.next().is_none())
    }

    /// The parameters of one of its kernels, which has `count` of them, as the source declares them.
    pub fn parameters(&self, symbol: &str, count: usize) -> Option<Vec<Parameter>> {
        self.compilation_of(symbol)?.unit().parameters(symbol, count).map(<[_]>::to_vec)
    }

    /// What the body of one of its kernels, which has `count` parameters, does with them.
    pub fn usage(&self, symbol: &str, count: usize) -> Option<Rc<Usage>> {
        self.compilation_of(symbol)?.usage(symbol, count)
    }

    /// Its source and the files that it includes, or those of the programs that it was linked from.
    pub fn files(&self) -> Vec<&Rc<SourceFile>> {
        let inputs = if let Code::Linked(inputs) = &self.code { &inputs[..] } else { &[] };
        inputs
            .iter()
            .map(|input| &**input)
            .chain([self])
            .flat_map(|program| {
                let includes =
                    program.build.iter().flat_map(|build| &build.includes).filter_map(|(_, file)| file.as_ref());
                program.source().into_iter().chain(includes)
            })
            .collect()
    }

    /// The same for programs made from the same code. `None` where the trace does not hold all the code.
    pub fn fingerprint(&self) -> Option<u64> {
        match &self.code {
            Code::Source(source) => source.is_whole.then_some(source.hash),
            Code::Il(il) => Some(xxhash_rust::xxh3::xxh3_64(il)),
            Code::Linked(inputs) if inputs.len() < MAX_PARTS => {
                let hash = |input: &Program| input.source().filter(|source| source.is_whole).map(|source| source.hash);
                inputs.iter().try_fold(1u64, |all, input| Some(all.rotate_left(7) ^ hash(input)?))
            }
            Code::Linked(_) | Code::Binary(_) | Code::BuiltIn => None,
        }
    }
}

fn parts(inputs: impl Iterator<Item = Rc<Program>>) -> Vec<Rc<Program>> {
    let of_input = |input: Rc<Program>| if let Code::Linked(parts) = &input.code { parts.clone() } else { vec![input] };
    inputs.flat_map(of_input).take(MAX_PARTS).collect()
}

impl Build {
    /// The names of its kernels as their author wrote them, if the trace has them.
    pub fn demangled_kernels(&self) -> Option<Vec<Text>> {
        Some(self.kernel_names.as_ref()?.iter().map(demangled).collect())
    }

    pub(super) fn begun_by(call: &Call, objects: &Objects, sources: &Sources) -> Build {
        let header = |(address, key): (u64, u64)| {
            let name = Text::from_bytes(&call.trace.blob(key)?);
            let source = objects.get(address).and_then(|object| object.program()?.source());
            let file = source.map(|source| sources.file(call.trace, Some(name.clone()), &source.keys));
            Some((name, file))
        };
        let headers = call
            .words("input_headers")
            .into_iter()
            .flatten()
            .zip(call.texts("header_include_names").into_iter().flatten());
        let includes: Vec<_> = headers.filter_map(header).collect();
        let options = call.text("options");
        Build {
            origin: call.origin(),
            is_whole: (options.is_some() || call.arg("options") == Some(0))
                && !call.process().has_hidden_build_options()
                && call.arg("num_input_headers").unwrap_or(0) == includes.len() as u64,
            options: options.unwrap_or_default(),
            own_options: call.bytes("options").unwrap_or_default().into(),
            binaries: Vec::new(),
            status: call.outcome().status,
            only_compiles: call.arg("input_headers").is_some(),
            logs: Vec::new(),
            kernel_names: None,
            headers: includes.len(),
            includes,
        }
    }

    pub(super) fn learn(&mut self, trace: &Trace, evidence: Arc<[Evidence]>, objects: &Objects, sources: &Sources) {
        for evidence in &*evidence {
            match evidence {
                Evidence::Build { device, answers } => {
                    self.logs.retain(|log| log.device != *device);
                    let known = objects.get(*device).and_then(|object| object.device());
                    self.logs.push(DeviceLog {
                        device: *device,
                        device_name: known.map_or_else(|| "an unknown device".into(), |device| device.name.clone()),
                        address_bits: known.and_then(|device| device.answers.number(CL_DEVICE_ADDRESS_BITS)),
                        status: answers.number(CL_PROGRAM_BUILD_STATUS).map_or(CL_BUILD_NONE, |status| status as i32),
                        text: answers.text(CL_PROGRAM_BUILD_LOG).unwrap_or_default().trim().into(),
                    });
                }
                Evidence::Binary { key, .. } if !self.binaries.contains(key) => self.binaries.push(*key),
                Evidence::KernelNames(names) => {
                    self.kernel_names = Some(names.split_terminator(';').map(Text::from).collect())
                }
                Evidence::Include { name, found }
                    if found.is_some()
                        || self.includes.iter().take(self.headers).all(|(known, _)| **known != **name) =>
                {
                    let file = found.as_ref().map(|(path, key)| sources.file(trace, Some(path.into()), &[*key]));
                    self.includes.push((name.into(), file));
                }
                _ => {}
            }
        }
    }

    pub fn has_failed(&self) -> bool {
        self.status != CL_SUCCESS || self.logs.iter().any(|log| log.status == CL_BUILD_ERROR)
    }
}
