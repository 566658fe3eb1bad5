//! Writes a script as `repro.c`, with its files.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use cltrace_schema::api::{Element, Kind, Param, Returns, Shape};
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::names;

use super::arguments::*;
use super::{Check, Reproducer, Script, Statement};
use crate::analyse::captures::element_of;
use crate::export::files::{Files, inside};
use crate::model::kernel::Entry;
use crate::model::source::parameter::Takes;
use crate::model::source::types::Class;
use crate::replay::adapt::{included_files, options_of, with_includes_in};
use crate::replay::calls;
use crate::replay::data::{Data, DataStore};
use crate::replay::op::{Arg, Name, NameKind, Op, OpDetail};

const HELPERS: &str = include_str!("repro.h");
const WIDTH: usize = 100;
/// A longer array goes into a file.
const MAX_INLINE: usize = 128;

struct ProgramWriter<'a> {
    data: &'a DataStore<'a>,
    body: String,
    files: Files,
    /// What has a variable so far.
    declared: Vec<Name>,
    kernels: BTreeMap<Name, Rc<Entry>>,
    /// The addresses that the shared allocations had.
    allocations: Vec<std::ops::Range<u64>>,
    lacks_data: bool,
}

pub fn write(mut script: Script, data: &DataStore) -> Result<Reproducer> {
    if script.statements.last().is_some_and(|last| !last.op.is_unplayable) {
        script.finish_queues();
    }
    let ops = || script.statements.iter().map(|statement| &statement.op);
    let kernels = ops().filter_map(|op| Some((op.object("kernel")?, op.launch()?.entry.clone()))).collect();
    let mut writer = ProgramWriter {
        data,
        body: String::new(),
        files: Files::new(),
        declared: Vec::new(),
        kernels,
        allocations: Vec::new(),
        lacks_data: false,
    };
    script.statements.iter().try_for_each(|statement| writer.statement(statement))?;
    script.checks.iter().try_for_each(|check| writer.check(check))?;

    let device = ops().find_map(|op| op.device.as_deref());
    let answer = |query| device.and_then(|device| device.answers.text(query)).unwrap_or_default();
    let mut lines = Vec::from_iter(script.description.iter().map(|line| line.to_string()));
    lines.push(String::new());
    if let Some(device) = device {
        lines.push(format!("Seen on: {}", &*device.name));
        lines.push(format!(
            "         {}, driver {}",
            answer(CL_DEVICE_VERSION).trim(),
            answer(CL_DRIVER_VERSION).trim()
        ));
    }
    lines.push("Build:   cc repro.c -lOpenCL".to_owned());
    lines.push(
        "Run:     ./a.out [DEVICE [TOLERANCE]]    (in this folder; DEVICE is a number or a part of a name)".to_owned(),
    );
    lines.extend([String::new(), "It prints the status of a call that fails, and exits with 1.".to_owned()]);
    if !script.checks.is_empty() {
        lines.push(format!("It does the same if a result differs from that of {}.", &*script.reference));
    }
    if writer.lacks_data {
        lines.push("The trace did not have the program's data, so zeros stand in for it.".to_owned());
        script
            .warnings
            .push("the trace has no data, so zeros stand in for it; record with --replayable to include it".to_owned());
    }
    let comment: String =
        lines.iter().map(|line| format!("{}\n", format!(" * {}", comment_text(line)).trim_end())).collect();
    let verdict =
        if script.checks.is_empty() { "no call failed" } else { "no call failed, and the results are as expected" };
    let source = format!(
        "/*\n{comment} */\n#include \"repro.h\"\n\nint main(int argc, char **argv) {{\n    \
         cl_device_id device = choose_device(argc, argv, {});\n    cl_int status;\n\n{}\n    \
         return conclude(\"{verdict}\");\n}}\n",
        string_literal(device.map_or("", |device| &device.name).as_bytes()),
        writer.body
    );
    let statuses = names::group("status").iter().filter(|status| status.value > -100);
    let cases: String =
        statuses.map(|status| format!("    case {}: return \"{}\";\n", status.value, status.name)).collect();
    writer.files.insert("repro.c".into(), source.into());
    writer.files.insert("repro.h".into(), HELPERS.replace("    /* statuses */\n", &cases).into());
    let subject = script.description.first().cloned().unwrap_or_default();
    Ok(Reproducer { files: writer.files, subject, calls: script.statements.len(), warnings: script.warnings })
}

impl ProgramWriter<'_> {
    fn statement(&mut self, Statement { op, is_subject }: &Statement) -> Result<()> {
        let mut op = op.clone();
        match op.detail.clone() {
            OpDetail::Binary(Some(program)) => {
                match (op.object("context").zip(op.result), op.object("program"), program.source()) {
                    _ if *is_subject => {}
                    (Some((context, name)), _, Some(source)) => {
                        op = calls::create_from_source(context, name, &source.bytes)
                    }
                    (_, Some(name), _) => op = calls::build(name, &program),
                    _ => {}
                }
            }
            OpDetail::Allocation(window, start) => self.allocations.push(start..start.saturating_add(window.size())),
            _ => {}
        }
        if let OpDetail::Build(program) = &op.detail
            && op.result.is_none()
            && let includes = included_files(program)
            && !includes.is_empty()
        {
            self.files.extend(includes.into_iter().map(|(path, bytes)| (Path::new("include").join(path), bytes)));
            op.set("options", Arg::String(with_includes_in("include".as_ref(), program, options_of(&op)).into()));
        }
        let starts_group = *is_subject || op.result.is_some_and(|made| made.is(Kind::Program) || made.is(Kind::Kernel));
        if starts_group && !self.body.is_empty() && !self.body.ends_with("\n\n") {
            self.body.push('\n');
        }
        if let Some(launch) = op.launch() {
            self.line(&format!("/* Launch {} of {} */", launch.nth, comment_text(&launch.entry.name)));
        }
        self.call(&op)?;
        if let OpDetail::Blank(window) | OpDetail::Allocation(window, _) = op.detail {
            let context = op.object("context").map_or("NULL".to_owned(), variable);
            let (memory, [width, height, depth]) = (variable(window.memory), window.region);
            self.line(&match (window.memory.kind, window.image) {
                (NameKind::Shared, _) => format!("clear_shared({context}, {memory}, {width});"),
                (_, Some(_)) => format!("clear_image({context}, {memory}, {width}, {height}, {depth});"),
                (_, None) => format!("clear_buffer({context}, {memory}, {width});"),
            });
        }
        if *is_subject {
            self.body.push('\n');
        }
        Ok(())
    }

    fn call(&mut self, op: &Op) -> Result<()> {
        let row = op.function.row;
        op.event.into_iter().for_each(|event| self.declare(event, None));
        let args = op.args.iter().zip(&row.params).map(|(arg, param)| self.argument(op, arg, param));
        let call = format!("{}({})", row.name, args.collect::<Result<Vec<_>>>()?.join(",\n"));
        let parameter =
            op.kernel_setting().and_then(|(kernel, index)| self.kernels.get(&kernel)?.parameter(index as usize));
        let note = parameter.map(|parameter| format!("\n/* {} */", comment_text(&parameter.name))).unwrap_or_default();
        let program = op.arg("options").and(op.result.or(op.object("program"))).map(variable);
        match (row.returns, op.result, &program) {
            (Returns::Status, _, None) => self.line(&format!("CHECK({call});{note}")),
            (Returns::Status, ..) => self.line(&format!("status = {call};")),
            (_, Some(made), _) => self.declare(made, Some(&call)),
            (_, None, _) => self.line(&format!("{call};")),
        }
        match (row.returns, program, op.result) {
            (_, Some(program), _) => self.line(&format!("check_build(status, \"{}\", {program}, device);", row.name)),
            (Returns::Allocation, _, Some(made)) => {
                self.line(&format!("check({} ? CL_SUCCESS : CL_OUT_OF_RESOURCES, \"{}\");", variable(made), row.name))
            }
            (Returns::Status, _, Some(mapping)) => {
                let address = op.arg("svm_ptr").map(|arg| self.argument(op, arg, &row.params[0])).transpose()?;
                self.declare(mapping, address.as_deref())
            }
            _ if row.error_code().is_some() => self.line(&format!("check(status, \"{}\");", row.name)),
            _ => {}
        }
        Ok(())
    }

    fn argument(&mut self, op: &Op, arg: &Arg, param: &Param) -> Result<String> {
        let (element, is_array) = (param.ty.element, matches!(param.ty.shape, Shape::Array(_)));
        let is_properties = matches!(param.ty.shape, Shape::Properties(_));
        Ok(match arg {
            Arg::Number(_) if param.ty.shape != Shape::Value => "NULL".to_owned(),
            Arg::Number(8) if param.name == "arg_size" && matches!(op.arg("arg_value"), Some(Arg::Objects(_))) => {
                "sizeof(cl_mem)".to_owned()
            }
            Arg::Number(value) => number(element, *value),
            Arg::Platform => "platform_of(device)".to_owned(),
            Arg::Device => if is_array { "&device" } else { "device" }.to_owned(),
            Arg::Object(name) => self.known(*name)?,
            Arg::Objects(names) => match &names[..] {
                [only] => format!("&{}", self.known(*only)?),
                [] => "(void *)&status".to_owned(),
                [first, ..] => array(
                    type_of(first.kind).trim(),
                    names.iter().map(|name| self.known(*name)).collect::<Result<Vec<_>>>()?,
                ),
            },
            Arg::Pointer(name, 0) => self.known(*name)?,
            Arg::Pointer(name, offset) => format!("{} + {offset}", self.known(*name)?),
            Arg::Pointers(_) => {
                bail!("the kernel follows pointers in shared virtual memory, which a reproducer cannot hold")
            }
            Arg::Bytes(_) if is_properties && op.name().starts_with("clCreateContext") => {
                "(cl_context_properties[]){CL_CONTEXT_PLATFORM, (cl_context_properties)platform_of(device), 0}"
                    .to_owned()
            }
            Arg::Bytes(bytes) if bytes.len() > MAX_INLINE && element.size() == 1 => {
                self.load(op, &Data::of(bytes.clone()))?
            }
            Arg::Bytes(bytes) => {
                self.refuse_pointers(bytes)?;
                let parameter = op
                    .kernel_setting()
                    .and_then(|(kernel, index)| self.kernels.get(&kernel)?.parameter(index as usize));
                let numeric = parameter.filter(|parameter| parameter.takes == Takes::Value).and_then(element_of);
                let plain = || {
                    format!(
                        "{}{}",
                        if is_properties { "(const void *)" } else { "" },
                        pointee("size_t", element, bytes)
                    )
                };
                numeric.and_then(|numeric| typed_value(numeric, bytes)).unwrap_or_else(plain)
            }
            Arg::String(bytes) => string_literal(bytes),
            Arg::Strings(strings) => array("const char *", strings.iter().map(|string| string_literal(string))),
            Arg::ImageDescription(words, backing) => image_description(*words, *backing),
            Arg::Source(data) if element == Element::Text => array("const char *", [self.load(op, data)?]),
            Arg::Source(data) if is_array => array("const unsigned char *", [self.load(op, data)?]),
            Arg::Source(data) => self.load(op, data)?,
            Arg::Destination(name, size) => {
                self.declare(*name, Some(&format!("zeros({size})")));
                variable(*name)
            }
            Arg::Output(_) if param.ty.shape == Shape::ErrorCode => "&status".to_owned(),
            Arg::Output(size) => format!("zeros({})", size.max(&8)),
            Arg::Event => op.event.map_or("NULL".to_owned(), |event| format!("&{}", variable(event))),
        })
    }

    fn check(&mut self, Check { host, label, element, expected }: &Check) -> Result<()> {
        if !self.declared.contains(host) {
            return Ok(());
        }
        let file = self.add_file(&format!("{}.expected", &**label), "bin", self.data.load(expected)?);
        let class = match element.numeric.class {
            Class::Signed => "SIGNED",
            Class::Unsigned => "UNSIGNED",
            Class::Float => "FLOAT",
        };
        let (label, width, size) = (string_literal(label.as_bytes()), element.numeric.width, expected.size);
        self.line(&format!("compare({label},\n{},\nload({file}),\n{size},\n{class},\n{width});", variable(*host)));
        Ok(())
    }

    /// Returns the C that gives the data.
    fn load(&mut self, op: &Op, data: &Data) -> Result<String> {
        self.lacks_data |= !data.is_known() && !op.is_unplayable;
        let bytes = if data.is_known() { self.data.load(data)? } else { Vec::new() };
        if bytes.iter().all(|byte| *byte == 0) {
            return Ok(format!("zeros({})", data.size));
        }
        self.refuse_pointers(&bytes)?;
        let owner =
            op.result.or_else(|| op.names().find(|name| !name.is(Kind::Queue))).map_or("data".to_owned(), variable);
        let ending = if op.arg("strings").is_some() {
            "cl"
        } else if op.arg("il").is_some() {
            "spv"
        } else {
            "bin"
        };
        Ok(format!("load({})", self.add_file(&owner, ending, bytes)))
    }

    /// Returns its name as a literal.
    fn add_file(&mut self, stem: &str, ending: &str, bytes: Vec<u8>) -> String {
        let stem = inside(&stem.replace('/', "_"));
        let mut names = (1..).map(|copy| match copy {
            1 => format!("{}.{ending}", stem.display()),
            _ => format!("{}.{copy}.{ending}", stem.display()),
        });
        let name =
            names.find(|name| self.files.get(Path::new(name)).is_none_or(|known| *known == bytes)).unwrap_or_default();
        self.files.insert(name.clone().into(), bytes);
        string_literal(name.as_bytes())
    }

    fn refuse_pointers(&self, bytes: &[u8]) -> Result<()> {
        let is_pointer = |address: u64| self.allocations.iter().any(|range| range.contains(&address));
        let has_any = !self.allocations.is_empty() && bytes.chunks_exact(8).map(word).any(is_pointer);
        ensure!(!has_any, "the data has pointers to shared virtual memory, which a reproducer cannot hold");
        Ok(())
    }

    fn known(&self, name: Name) -> Result<String> {
        ensure!(
            self.declared.contains(&name),
            "it needs {name}, whose creation cannot be reproduced; `cltrace replay` says why"
        );
        Ok(variable(name))
    }

    fn declare(&mut self, name: Name, value: Option<&str>) {
        let c_type = if self.declared.contains(&name) { String::new() } else { type_of(name.kind) };
        self.line(&format!(
            "{c_type}{}{};",
            variable(name),
            value.map(|value| format!(" = {value}")).unwrap_or_default()
        ));
        self.declared.push(name);
    }

    /// Each newline in the text is a space, or a break where the line would be too long.
    fn line(&mut self, text: &str) {
        let mut column = 0;
        for (index, part) in text.split('\n').enumerate() {
            let lead = match index {
                0 => "    ",
                _ if column + 1 + part.len() > WIDTH => "\n        ",
                _ => " ",
            };
            column = if lead == " " { column + 1 } else { lead.trim_start_matches('\n').len() } + part.len();
            let _ = write!(self.body, "{lead}{part}");
        }
        self.body.push('\n');
    }
}
