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
