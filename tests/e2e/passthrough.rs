//! Every row of the API table, called through the real loader into the scripted driver: each
//! argument and result must arrive unchanged, and be recorded as it was.

use std::fmt::Write;
use std::fs;

use cltrace_schema::api::{Element, Length, Param, Returns, Row, Shape, rows};
use cltrace_schema::names;
use serde_json::{Value, json};

use crate::support::*;

/// The loader answers these itself. `attach` tests them.
const OF_THE_LOADER: [&str; 5] = [
    "clGetPlatformIDs",
    "clUnloadCompiler",
    "clGetExtensionFunctionAddress",
    "clGetExtensionFunctionAddressForPlatform",
    "clGetICDLoaderInfoOCLICD",
];
/// Stands for the name of an object that the call creates or finds.
const NAMED: &str = "#";
const COUNT: u64 = 2;
/// Where the scripted driver keeps its platform. The loader refuses a context on any other.
const PLATFORM: u64 = 0x0fff_0000;

/// The script for `driver/caller.c`, and the line of `log --json` that each of its calls must give.
struct Script {
    text: String,
    expected: Vec<Value>,
    next: u64,
}

impl Script {
    /// A number that nothing else has, which is also a free address.
    fn fresh(&mut self) -> u64 {
        self.next += 512;
        self.next
    }

    fn memory(&mut self, verb: &str, bytes: &[u8]) -> u64 {
        let (address, hex) = (self.fresh(), bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        writeln!(self.text, "{verb} {address:x} {hex}").unwrap();
        address
    }

    fn handle(&mut self) -> u64 {
        let address = self.fresh();
        writeln!(self.text, "handle {address:x}").unwrap();
        address
    }

    fn element(&mut self, element: Element, is_named: bool) -> (Vec<u8>, Value) {
        let number = self.fresh();
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let (raw, shown) = match element {
            Element::U32 | Element::I32 => (number, json!(number)),
            Element::U64 | Element::Size => (number << 8, json!(number << 8)),
            Element::Hex | Element::Pointer => (number, json!(format!("{number:#x}"))),
            Element::Bool | Element::Blocking => (1, json!(true)),
            Element::Status => (-42i64 as u64, json!("CL_INVALID_BINARY")),
            // The tracer adds profiling to a queue that lacks it.
            Element::Flags("command_queue_properties") => (2, json!("CL_QUEUE_PROFILING_ENABLE")),
            Element::Enum(group) | Element::Flags(group) => {
                let constant =
                    names::group(group).iter().find(|constant| constant.value > 0).unwrap_or(&names::group(group)[0]);
                (constant.value as u64, json!(constant.name))
            }
            Element::Handle(kind) => {
                let address = self.handle();
                (address, json!(if is_named { format!("{}{NAMED}", kind.name()) } else { format!("{address:#x}") }))
            }
            Element::Text => (self.memory("in", b"text\0"), json!("text")),
            Element::ImageFormat => (
                0x10B5 | 0x10DE << 32,
                json!({"image_channel_order": "CL_RGBA", "image_channel_data_type": "CL_FLOAT"}),
            ),
            Element::BufferRegion => return (words(&[3, 4]), json!({"origin": 3, "size": 4})),
            Element::ImageDesc => {
                let shown = json!({"image_type": "CL_MEM_OBJECT_IMAGE2D", "image_width": 1, "image_height": 2, "image_depth": 3,
                    "image_array_size": 4, "image_row_pitch": 5, "image_slice_pitch": 6, "num_mip_levels": 7, "num_samples": 8, "mem_object": null});
                return (words(&[0x10F1, 1, 2, 3, 4, 5, 6, 7 | 8 << 32, 0]), shown);
            }
            Element::VaImageFormat => {
                return (vec![0x11; 48], json!(format!("<{}>", ["11111111"; 12].join(" "))));
            }
            other => panic!("no sample of {other:?}"),
        };
        (raw.to_le_bytes()[..element.size()].to_vec(), shown)
    }

    /// A pointee, and how it is shown.
    fn pointee(&mut self, param: &Param) -> (Vec<u8>, Value) {
        let element = param.ty.element;
        let count = match param.ty.shape {
            Shape::String => return (b"words\0".to_vec(), json!("words")),
            Shape::Properties(group) => {
                let (key, value) = match group {
                    "context_properties" => (0x1084, PLATFORM),
                    "queue_properties" => (0x1093, 2),
                    _ => (0x7777, 5),
                };
                let shown = match key {
                    0x1084 => json!({"CL_CONTEXT_PLATFORM": "platform#"}),
                    0x1093 => json!({"CL_QUEUE_PROPERTIES": "CL_QUEUE_PROFILING_ENABLE"}),
                    _ => json!({"0x7777": 5}),
                };
                return ([key, value, 0].iter().flat_map(|word: &u64| word.to_le_bytes()).collect(), shown);
            }
            Shape::One => return self.element(element, param.out),
            Shape::Array(Length::Fixed(count)) => count.into(),
            _ => COUNT,
        };
        match element {
            Element::KernelArg => (vec![0x34, 0x12], json!("0x1234")),
            Element::Info => (vec![1, 2], json!("<0102>")),
            Element::Byte | Element::Blob if count == COUNT => (vec![0xab, 0xcd], json!("<abcd>")),
            Element::Byte => (vec![0xef; 16], json!("<efefefef efefefef efefefef efefefef>")),
            _ => {
                let (bytes, shown): (Vec<_>, Vec<_>) = (0..count).map(|_| self.element(element, param.out)).unzip();
                (bytes.concat(), json!(shown))
            }
        }
    }

    fn call(&mut self, row: &Row, fails: bool) {
        let function = &row.function;
        let status: i32 = if fails && function.has_status() { -5 } else { 0 };
        let lengths = function
            .params
            .iter()
            .filter_map(|param| if let Shape::Array(length) = param.ty.shape { Some(length) } else { None });
        let counts: Vec<_> = lengths
            .flat_map(|length| match length {
                Length::Counted(count) => vec![count as usize],
                Length::Paired(count, other) => vec![count as usize, other as usize],
                _ => vec![],
            })
            .collect();
        let (mut passed, mut args) = (Vec::new(), serde_json::Map::new());
        for (index, param) in function.params.iter().enumerate() {
            let size = param.ty.element.size();
            let (bytes, mut shown) = match (param.ty.shape, counts.contains(&index)) {
                (Shape::Value | Shape::One, true) => (COUNT.to_le_bytes()[..size].to_vec(), json!(COUNT)),
                // The lengths of a program's strings.
                (_, true) => ([4u64, 0].map(u64::to_le_bytes).concat(), json!([4, 0])),
                (Shape::ErrorCode, _) => (status.to_le_bytes().to_vec(), json!(names::status_name(status))),
                (Shape::Value, _) if param.name == "param_name" => (0x7777u32.to_le_bytes().to_vec(), json!("0x7777")),
                (Shape::Value, _) => self.element(param.ty.element, false),
                _ => self.pointee(param),
            };
            let is_written = param.out || param.ty.shape == Shape::ErrorCode;
            passed.push(match param.ty.shape {
                // The upper half of a 32-bit argument's register holds garbage.
                Shape::Value => cltrace_schema::format::bytes::word(&bytes) | if size == 4 { 0xbad << 32 } else { 0 },
                _ => self.memory(if is_written { "out" } else { "in" }, &bytes),
            });
            if param.out && status != 0 && param.name != "binary_status" {
                shown = json!(format!("{:#x} (not written)", passed[index]));
            }
            args.insert(param.name.to_owned(), shown);
        }
        let (result, shown) = match function.returns {
            Returns::Status | Returns::Void => (status as u32 as u64, Value::Null),
            _ if fails => (0, Value::Null),
            Returns::New(kind) => (self.handle(), json!(format!("{}{NAMED}", kind.name()))),
            _ => (0xabc0, json!("0xabc0")),
        };
        // `device` tests that these callbacks reach the program.
        if let (["context_callback" | "build_callback" | "event_callback", ..], Some(index)) =
            (&row.hooks[..], function.param("pfn_notify"))
        {
            writeln!(self.text, "callback {index:x}").unwrap();
        }
        let passed: String = passed.iter().map(|arg| format!(" {arg:x}")).collect();
        writeln!(self.text, "call {} {result:x}{passed}", function.name).unwrap();
        self.expected.push(json!({"name": function.name, "status": status, "args": args, "result": shown}));
    }
}

/// Drops the numbers from objects' names.
fn unnumbered(value: &Value) -> Value {
    match value {
        Value::String(text) => json!(text.split_inclusive(NAMED).next().unwrap_or("")),
        Value::Array(items) => items.iter().map(unnumbered).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), unnumbered(value))).collect(),
        other => other.clone(),
    }
}

fn check_rows(lab: &Lab, rows: impl Iterator<Item = &'static Row>) -> usize {
    let mut script = Script { text: String::new(), expected: Vec::new(), next: 0x1000_0000 };
    // The second round takes the hot path, and the third starts from a failure's state.
    rows.for_each(|row| [false, false, true, false].into_iter().for_each(|fails| script.call(row, fails)));
    fs::write(lab.file("script"), &script.text).unwrap();
    let caller = compile("driver/caller.c", "caller", &["-lOpenCL"]);
    let line = format!("exec {caller} {} < script", scripted_driver());
    let ran = lab.on_routes(&ROUTES, &["sh", "-c", &line], |route| {
        let calls = lab.calls(&[]);
        let calls: Vec<_> =
            calls.iter().filter(|call| !OF_THE_LOADER.iter().any(|name| call["name"] == *name)).collect();
        for (call, expected) in calls.iter().zip(&script.expected) {
            let found =
                json!({"name": call["name"], "status": call["status"], "args": call["args"], "result": call["result"]});
            assert_eq!(unnumbered(&found), *expected, "{route:?}");
        }
        assert_eq!(calls.len(), script.expected.len());
    });
    assert_eq!(ran.ok().out.matches(&format!(" errno={} ", libc::EDOM)).count(), script.expected.len());
    script.expected.len() / 4
}

#[test]
fn every_function_passes_through_and_is_recorded() {
    let current = rows().iter().filter(|row| row.before.is_none() && !OF_THE_LOADER.contains(&row.function.name));
    assert!(check_rows(&Lab::scripted(), current) > 210);
}

#[test]
fn so_do_the_functions_of_older_extension_versions() {
    let lab = Lab::scripted().with("SCRIPTED_OLD_EXTENSIONS", "1");
    assert_eq!(check_rows(&lab, rows().iter().filter(|row| row.before.is_some())), 11);
}
