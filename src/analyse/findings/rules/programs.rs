//! Rules for making programs.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::{Case, Cause, Rule, cause, nearest, require};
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
    require!(case.status() == Some(CL_INVALID_BINARY));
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

/// The intermediate languages that the call's devices take, if each has told.
fn languages(case: &Case) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for device in case.devices()? {
        match device.answers.text(CL_DEVICE_IL_VERSION) {
            Some(versions) => all.extend(versions.split_whitespace().map(str::to_owned)),
            None if device.version()? < (2, 1) && !device.has_extension("cl_khr_il_program")? => {}
            None => return None,
        }
    }
    Some(all)
}

fn no_il(case: &Case) -> Option<Cause> {
    let devices = case.devices().filter(|_| case.failed())?;
    require!(languages(case)?.is_empty());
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
    // A driver may have a language of its own.
    let languages = languages(case)?;
    require!(!languages.is_empty() && languages.iter().all(|language| language.starts_with("SPIR-V")));
    require!(!il.starts_with(&MAGIC.to_le_bytes()) && !il.starts_with(&MAGIC.to_be_bytes()));
    Some(
        cause!(CL_INVALID_VALUE, "the {} bytes of il do not begin with SPIR-V's magic number", il.len())
            .help("pass a binary SPIR-V module, read in binary mode"),
    )
}

fn unknown_built_in(case: &Case) -> Option<Cause> {
    let asked = case.text("kernel_names").filter(|_| case.status() == Some(CL_INVALID_VALUE))?;
    // A long list is stored only in part.
    let listed_devices = case.words("device_list").filter(|list| case.arg("num_devices") == Some(list.len() as u64))?;
    let devices: Option<Vec<_>> =
        listed_devices.into_iter().map(|address| case.model.objects.get(address)?.device()).collect();
    let lists: Vec<_> = devices?
        .into_iter()
        .map(|device| Some((&device.name, device.answers.text(CL_DEVICE_BUILT_IN_KERNELS)?)))
        .collect::<Option<_>>()?;
    let offered = || lists.iter().flat_map(|(_, list)| list.split_terminator(';').map(str::trim));
    let (index, name) =
        asked.split_terminator(';').enumerate().find(|(_, name)| offered().all(|known| known != *name))?;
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
