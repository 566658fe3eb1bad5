//! Rules for making buffers, sub-buffers and pipes, and for the flags that images share with them.

use cltrace_schema::api::{Function, Kind, Returns};
use cltrace_schema::cl::*;

use super::case::flags;
use super::extensions::extends_memory;
use super::{Case, Cause, Rule, cause, require};
use crate::model::memory::{HOST_ACCESS, KERNEL_ACCESS, region_asked_by, size_asked_by};
use crate::units::Bytes;

const HOST_POINTER: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;

pub fn rules(function: &Function) -> &'static [Rule] {
    match (function.name, function.returns) {
        ("clCreateSubBuffer", _) => {
            &[conflicting_flags, nested_sub_buffer, flags_beyond_parent, region_outside_parent, misaligned_region]
        }
        (_, Returns::New(Kind::Buffer)) => &[conflicting_flags, host_pointer_and_flags, zero_size, too_large],
        (_, Returns::New(Kind::Image)) => &[conflicting_flags, host_pointer_and_flags],
        (_, Returns::New(Kind::Pipe)) => &[empty_pipe],
        (_, Returns::Allocation) => &[conflicting_flags, zero_size, too_large],
        _ => &[],
    }
}

fn conflicting_flags(case: &Case) -> Option<Cause> {
    let given = case.arg("flags")?;
    let groups = [
        (KERNEL_ACCESS, "keep one; for both reading and writing, that is CL_MEM_READ_WRITE"),
        (HOST_ACCESS, "keep one, or none for full access from the host"),
        (HOST_POINTER, "keep CL_MEM_COPY_HOST_PTR to copy the data once, or CL_MEM_USE_HOST_PTR to share that memory"),
        (
            CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
            "keep CL_MEM_USE_HOST_PTR for your own memory, or CL_MEM_ALLOC_HOST_PTR for the driver's",
        ),
    ];
    let (group, help) = groups.into_iter().find(|(group, _)| (given & group).count_ones() > 1)?;
    Some(
        cause!(
            CL_INVALID_VALUE,
            "flags has {}, which exclude each other",
            flags("mem_flags", given & group).to_string().replace('|', " and ")
        )
        .help(help),
    )
}

fn host_pointer_and_flags(case: &Case) -> Option<Cause> {
    let given = case.arg("flags").filter(|_| !extends_memory(case))?;
    match (case.arg("host_ptr")?, given & HOST_POINTER) {
        (1.., 0) => Some(
            cause!(
                CL_INVALID_HOST_PTR,
                "host_ptr is given, but flags ({}) has neither CL_MEM_COPY_HOST_PTR nor CL_MEM_USE_HOST_PTR",
                flags("mem_flags", given)
            )
            .help("add CL_MEM_COPY_HOST_PTR to start with that data, or pass NULL"),
        ),
        (0, needs @ 1..) => Some(
            cause!(CL_INVALID_HOST_PTR, "flags has {}, but host_ptr is NULL", flags("mem_flags", needs))
                .help("pass the data, or drop the flag"),
        ),
        _ => None,
    }
}

fn zero_size(case: &Case) -> Option<Cause> {
    require!(case.arg("size")? == 0 && (!extends_memory(case) || case.status() == Some(CL_INVALID_BUFFER_SIZE)));
    Some(
        cause!(CL_INVALID_BUFFER_SIZE, "size is 0, and OpenCL has no empty buffers")
            .help("skip the work when the input is empty, or allocate at least 1 byte"),
    )
}

fn too_large(case: &Case) -> Option<Cause> {
    // Drivers allow more on purpose, and programs test for it.
    require!(case.failed() && (!extends_memory(case) || case.status() == Some(CL_INVALID_BUFFER_SIZE)));
    let (size, (limit, device)) = (size_asked_by(case)?, case.limit(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?);
    require!(size > limit);
    let cause = cause!(
        CL_INVALID_BUFFER_SIZE,
        "size is {size} ({}), and CL_DEVICE_MAX_MEM_ALLOC_SIZE of {} is {limit} ({})",
        Bytes(size),
        device.name,
        Bytes(limit)
    );
    Some(match size as i64 {
        negative @ ..0 => {
            cause.help(format!("as a signed number the size is {negative}: look for an overflow, or a negative count"))
        }
        _ => cause.help(format!(
            "split the data over at least {} buffers, or work on it in pieces",
            size.div_ceil(limit.max(1))
        )),
    })
}

fn nested_sub_buffer(case: &Case) -> Option<Cause> {
    let buffer = case.memory("buffer").filter(|buffer| buffer.id.kind == Kind::Buffer)?;
    let parent = buffer.parent.as_ref()?.id;
    let cause = cause!(CL_INVALID_MEM_OBJECT, "{} is itself a sub-buffer of {parent}", buffer.id);
    Some(cause.help(format!("make it from {parent}, with {} added to the origin", buffer.origin)))
}

fn flags_beyond_parent(case: &Case) -> Option<Cause> {
    let (given, parent) = (case.arg("flags")?, case.memory("buffer")?);
    let forbidden = [
        (CL_MEM_WRITE_ONLY, CL_MEM_READ_WRITE | CL_MEM_READ_ONLY),
        (CL_MEM_READ_ONLY, CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY),
        (CL_MEM_HOST_WRITE_ONLY, CL_MEM_HOST_READ_ONLY),
        (CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_WRITE_ONLY),
        (CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY),
    ];
    let cause = match (
        given & (HOST_POINTER | CL_MEM_ALLOC_HOST_PTR),
        forbidden.into_iter().find(|(own, wider)| parent.flags & own != 0 && given & wider != 0),
    ) {
        (storage @ 1.., _) => cause!(
            CL_INVALID_VALUE,
            "flags has {}, but a sub-buffer has its parent's storage",
            flags("mem_flags", storage)
        ),
        (_, Some((own, wider))) => cause!(
            CL_INVALID_VALUE,
            "flags has {}, but {} is {}",
            flags("mem_flags", given & wider),
            parent.id,
            flags("mem_flags", own)
        ),
        _ => return None,
    };
    Some(cause.help("pass 0 to take the parent's flags"))
}

fn region_outside_parent(case: &Case) -> Option<Cause> {
    let ([origin, size], parent) = (region_asked_by(case)?, case.object("buffer")?);
    let whole = parent.memory()?.size;
    match size {
        0 => Some(cause!(CL_INVALID_BUFFER_SIZE, "the region's size is 0")),
        _ if whole > 0 && origin.saturating_add(size) > whole => Some(
            cause!(
                CL_INVALID_VALUE,
                "the region's origin {origin} + size {size} is past the {whole} bytes of {}",
                parent.id
            )
            .help("origin and size are in bytes")
            .made(parent),
        ),
        _ => None,
    }
}

fn misaligned_region(case: &Case) -> Option<Cause> {
    let ([origin, _], devices) = (region_asked_by(case)?, case.devices()?);
    let alignments: Option<Vec<_>> =
        devices.iter().map(|device| Some((device.answers.number(CL_DEVICE_MEM_BASE_ADDR_ALIGN)? / 8).max(1))).collect();
    let bytes = alignments?.into_iter().min().filter(|bytes| origin % bytes != 0)?;
    let cause = cause!(
        CL_MISALIGNED_SUB_BUFFER_OFFSET,
        "the region's origin {origin} is not a multiple of {bytes} bytes: CL_DEVICE_MEM_BASE_ADDR_ALIGN is {} bits",
        bytes * 8
    );
    Some(
        cause.help(format!(
            "start at {}, or pass the whole buffer and an offset to the kernel",
            origin - origin % bytes
        )),
    )
}

fn empty_pipe(case: &Case) -> Option<Cause> {
    let name = ["pipe_packet_size", "pipe_max_packets"].into_iter().find(|name| case.arg(name) == Some(0))?;
    Some(cause!(CL_INVALID_PIPE_SIZE, "{name} is 0"))
}
