//! Evidence: what the tracer asked the driver and the machine, so that a reader can explain a call.
//! A call's evidence is one blob of records, which follow the same rules as facts.

use serde::{Deserialize, Serialize};

use super::bytes::word;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Evidence {
    /// A device of the context that the call made.
    Device {
        handle: u64,
        answers: Answers,
    },
    /// A platform of the machine, with its devices.
    Platform {
        handle: u64,
        answers: Answers,
        devices: Vec<(u64, Answers)>,
    },
    /// How a build went on one device.
    Build {
        device: u64,
        answers: Answers,
    },
    /// `CL_PROGRAM_KERNEL_NAMES`.
    KernelNames(String),
    /// A file that the source includes. Where it was found, its path and the blob that holds it.
    Include {
        name: String,
        found: Option<(String, u64)>,
    },
    /// A kernel that the call made. `arguments` is empty where the driver does not tell.
    Kernel {
        answers: Answers,
        arguments: Vec<Answers>,
        on_devices: Vec<(u64, Answers)>,
    },
    /// The channel order and type of each format that the context has for the call's kind of image.
    ImageFormats(Vec<(u32, u32)>),
    /// The size of the answer to the call's query, or `None` if the driver has no answer.
    AnswerSize(Option<u64>),
    Vendors(Vendors),
    /// The blob that holds a program's binary for a device.
    Binary {
        device: u64,
        key: u64,
    },
    /// What the driver gets in place of the program's source, as a blob, and of its options.
    Replaced {
        source: Option<u64>,
        options: Option<String>,
    },
    /// A launch with its inputs, or why it cannot be captured. `nth` counts the kernel's launches from 1.
    Capture {
        nth: u64,
        launch: Result<Captured, String>,
    },
    /// The blobs that hold a captured launch's storages after it.
    Results(Vec<u64>),
    /// The loader that found no platform, and the variables that name drivers which are set but which it does not read.
    Loader {
        path: String,
        ignored: Vec<String>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Captured {
    /// The offset and the local size are empty where the program passed NULL.
    pub offset: Vec<u64>,
    pub global: Vec<u64>,
    pub local: Vec<u64>,
    pub arguments: Vec<CapturedArgument>,
    pub storages: Vec<Storage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum CapturedArgument {
    Bytes(Vec<u8>),
    /// A NULL `arg_value` of this size.
    Size(u64),
    /// A part of one of the storages. Arguments that share memory share a storage.
    Memory {
        storage: u32,
        origin: u64,
        size: u64,
    },
    Sampler {
        is_normalized: u32,
        addressing: u32,
        filter: u32,
    },
}

/// The memory behind one or more arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    /// The blob with its bytes before the launch. An image has no padding there.
    pub key: u64,
    pub image: Option<ImageShape>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ImageShape {
    pub kind: u32,
    pub order: u32,
    pub data_type: u32,
    /// Its size along the three coordinates of a region.
    pub extent: [u64; 3],
}

/// Queries by `param_name`, with the driver's answers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers(pub Vec<(u32, Vec<u8>)>);

impl Answers {
    pub fn bytes(&self, query: u32) -> Option<&[u8]> {
        self.0.iter().find(|(asked, _)| *asked == query).map(|(_, bytes)| &bytes[..])
    }

    pub fn number(&self, query: u32) -> Option<u64> {
        self.bytes(query).filter(|bytes| [4, 8].contains(&bytes.len())).map(word)
    }

    pub fn sizes(&self, query: u32) -> Option<Vec<u64>> {
        self.bytes(query).map(|bytes| bytes.chunks_exact(8).map(word).collect())
    }

    pub fn text(&self, query: u32) -> Option<std::borrow::Cow<'_, str>> {
        self.bytes(query)?.split(|byte| *byte == 0).next().map(String::from_utf8_lossy)
    }
}

/// Where loaders look for drivers, and what they find.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Vendors {
    pub folder: String,
    /// The variable that chose the folder.
    pub variable: Option<String>,
    /// Why the folder cannot be listed.
    pub problem: Option<String>,
    pub files: Vec<Vendor>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Vendor {
    pub file: String,
    pub library: String,
    /// Why the driver is of no use.
    pub problem: Option<String>,
}
