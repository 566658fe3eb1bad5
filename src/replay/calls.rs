//! The calls that a replay makes in place of the program's, or besides them.

use std::rc::Rc;

use cltrace_schema::cl::CL_MEM_READ_WRITE;

use super::data::Data;
use super::op::{Arg, Name, Op, OpDetail};
use crate::model::program::Program;

pub fn create_context(context: Name) -> Op {
    Op::new("clCreateContext", [("num_devices", Arg::Number(1)), ("devices", Arg::Device)]).making(context)
}

/// Every version of OpenCL has this function.
pub fn create_queue(context: Name, queue: Name, properties: u64) -> Op {
    let args = [("context", Arg::Object(context)), ("device", Arg::Device), ("properties", Arg::Number(properties))];
    Op::new("clCreateCommandQueue", args).making(queue)
}

pub fn create_buffer(context: Name, buffer: Name, size: u64) -> Op {
    let args =
        [("context", Arg::Object(context)), ("flags", Arg::Number(CL_MEM_READ_WRITE)), ("size", Arg::Number(size))];
    Op::new("clCreateBuffer", args).making(buffer)
}

pub fn create_from_source(context: Name, program: Name, source: &[u8]) -> Op {
    let args = [
        ("context", Arg::Object(context)),
        ("count", Arg::Number(1)),
        ("strings", Arg::Source(Data::of(source.to_vec()))),
        ("lengths", Arg::sizes(&[source.len() as u64])),
    ];
    Op::new("clCreateProgramWithSource", args).making(program)
}

pub fn create_from_binary(context: Name, program: Name, binary: Data) -> Op {
    let args = [
        ("context", Arg::Object(context)),
        ("num_devices", Arg::Number(1)),
        ("device_list", Arg::Device),
        ("lengths", Arg::sizes(&[binary.size])),
        ("binaries", Arg::Source(binary)),
    ];
    Op::new("clCreateProgramWithBinary", args).making(program)
}

/// Builds `program` with the options and the included files of `like`.
pub fn build(program: Name, like: &Rc<Program>) -> Op {
    let options = like.build.as_ref().map_or("", |build| &build.options);
    let op = Op::new("clBuildProgram", [("program", Arg::Object(program)), ("options", Arg::String(options.into()))]);
    Op { detail: OpDetail::Build(like.clone()), ..op }
}

pub fn create_kernel(program: Name, kernel: Name, symbol: &str) -> Op {
    let args = [("program", Arg::Object(program)), ("kernel_name", Arg::String(symbol.into()))];
    Op::new("clCreateKernel", args).making(kernel)
}

pub fn launch(queue: Name, kernel: Name, [offset, global, local]: [&[u64]; 3]) -> Op {
    let args = [
        ("command_queue", Arg::Object(queue)),
        ("kernel", Arg::Object(kernel)),
        ("work_dim", Arg::Number(global.len() as u64)),
        ("global_work_offset", Arg::sizes(offset)),
        ("global_work_size", Arg::sizes(global)),
        ("local_work_size", Arg::sizes(local)),
    ];
    Op::new("clEnqueueNDRangeKernel", args)
}

/// A function whose only argument is a queue, or a marker on the queue.
pub fn on_queue(function: &str, queue: Name) -> Op {
    Op::new(function, [("command_queue", Arg::Object(queue))])
}

pub fn wait_for(events: Vec<Name>) -> Op {
    let mut op = Op::new("clWaitForEvents", []);
    op.set_waits(events);
    op
}
