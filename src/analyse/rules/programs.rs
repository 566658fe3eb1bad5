//! Rules for making programs.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::{Case, Cause, Rule, cause, nearest, when};
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clCreateProgramWithBinary" => &[empty_binary, refused_binary],
        "clCreateProgramWithIL" | "clCreateProgramWithILKHR" => &[no_il, not_spir_v],
        "clCreateProgramWithBuiltInKernels" => &[unknown_built_in],
        _ => &[],
    }
}

fn empty_binary(case: &Case) -> Option<Cause> {
    ["lengths", "binaries"].into_iter().find_map(|name| {
        let index = case.words(name)?.iter().position(|value| *value == 0)?;
        Some(
            cause!(CL_INVALID_VALUE, "{name}[{index}] is 0")
                .help("check that the file with the binary was found and read"),
        )
    })
}

fn refused_binary(case: &Case) -> Option<Cause> {
    case.has_status(&[CL_INVALID_BINARY])?;
    let (lengths, devices) = (case.words("lengths")?, case.words("device_list")?);
    let marked = case
        .bytes("binary_status")
        .and_then(|statuses| statuses.chunks(4).position(|status| status == CL_INVALID_BINARY.to_le_bytes()));
    let index = marked.or((lengths.len() == 1).then_some(0))?;
    let device = case.model.objects.get(*devices.get(index)?)?.device()?;
    let driver = device.answers.text(CL_DRIVER_VERSION).unwrap_or_default();
    let cause = cause!(
        CL_INVALID_BINARY,
        "binaries[{index}], of {} bytes, is not a binary that {} takes with driver {driver}",
        lengths.get(index)?,
        device.name
    );
    Some(cause.help("a binary fits only the device and driver that made it: put their names and versions in the cache's key, and build from source when loading fails"))
}

fn no_il(case: &Case) -> Option<Cause> {
    let devices = case.devices().filter(|_| case.failed())?;
    when(
        devices
            .iter()
            .all(|device| device.answers.text(CL_DEVICE_IL_VERSION).is_none_or(|versions| versions.trim().is_empty())),
    )?;
    Some(
        cause!(
            CL_INVALID_OPERATION,
            "{} takes no intermediate language: CL_DEVICE_IL_VERSION is empty",
            devices[0].name
        )
        .help("give this device OpenCL C source"),
    )
}

fn not_spir_v(case: &Case) -> Option<Cause> {
    const MAGIC: u32 = 0x0723_0203;
    let il = case.bytes("il").filter(|_| case.failed())?;
    when(!il.starts_with(&MAGIC.to_le_bytes()) && !il.starts_with(&MAGIC.to_be_bytes()))?;
    Some(
        cause!(CL_INVALID_VALUE, "the {} bytes of il do not begin with SPIR-V's magic number", il.len())
            .help("pass a binary SPIR-V module, read in binary mode"),
    )
}

fn unknown_built_in(case: &Case) -> Option<Cause> {
    let asked = case.text("kernel_names").filter(|_| case.failed())?;
    let devices: Option<Vec<_>> =
        case.words("device_list")?.into_iter().map(|address| case.model.objects.get(address)?.device()).collect();
    let lists: Vec<_> = devices?
        .into_iter()
        .map(|device| (&device.name, device.answers.text(CL_DEVICE_BUILT_IN_KERNELS).unwrap_or_default()))
        .collect();
    let offered = || lists.iter().flat_map(|(_, list)| list.split_terminator(';'));
    let (index, name) = asked.split(';').enumerate().find(|(_, name)| offered().all(|known| known != *name))?;
    let cause = cause!(
        CL_INVALID_VALUE,
        "name {index} in kernel_names, \"{name}\", is in no listed device's CL_DEVICE_BUILT_IN_KERNELS"
    );
    let cause = lists.iter().fold(cause, |cause, (device, list)| {
        cause.note(format!("{device} offers {}", listed(list.split_terminator(';'))), None)
    });
    Some(match nearest(name, offered()) {
        Some(near) => cause.help(format!("did you mean \"{near}\"? Separate names with a semicolon and no space")),
        None => cause.help(
            "built-in kernels are fixed functions of a device; for your own kernel, use clCreateProgramWithSource",
        ),
    })
}
