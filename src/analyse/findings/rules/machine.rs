//! Rules for what the machine lacks: a driver, a type of device, or a device that is free.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::{Answers, Evidence, Vendors};
use cltrace_schema::properties;

use super::case::flags;
use super::{Case, Cause, Rule, cause, require};
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clGetPlatformIDs" => &[no_platform, broken_driver],
        "clGetDeviceIDs" | "clCreateContextFromType" => &[no_such_device, device_not_available],
        "clCreateContext" => &[device_not_available, devices_of_two_platforms],
        _ => &[],
    }
}

fn no_platform(case: &Case) -> Option<Cause> {
    let evidence = case.evidence();
    let [Evidence::Vendors(vendors), rest @ ..] = &*evidence else { return None };
    let folder = match &vendors.variable {
        Some(variable) => format!("{}, which {variable} names", vendors.folder),
        None => vendors.folder.clone(),
    };
    let status = CL_PLATFORM_NOT_FOUND_KHR;
    let cause = match (&vendors.problem, &vendors.files[..]) {
        (Some(problem), []) => {
            cause!(status, "the loader looks for drivers in {folder}, and cannot list it: {problem}")
                .help(help_without_vendor_files(vendors))
        }
        (_, []) => cause!(status, "the loader looks for drivers in {folder}, and it has no .icd file")
            .help(help_without_vendor_files(vendors)),
        _ => with_vendors(cause!(status, "no driver in {folder} gave a platform"), vendors)
            .help("repair or reinstall these drivers; `cltrace doctor` tries each again"),
    };
    let [Evidence::Loader { path, ignored }] = rest else { return Some(cause) };
    Some(ignored.iter().fold(cause.note(format!("the loader is {path}"), None), |cause, variable| {
        cause.note(format!("{variable} is set, but this loader does not read it"), None)
    }))
}

/// What to do when a loader is told of no driver.
pub fn help_without_vendor_files(vendors: &Vendors) -> String {
    const SYSTEM: &str = "/etc/OpenCL/vendors";
    match &vendors.variable {
        Some(variable) => format!("correct {variable}, or unset it to use the loader's own folder"),
        None if vendors.folder.trim_end_matches('/') != SYSTEM => format!(
            "this loader was built with a folder of its own: put a driver's .icd file there, or set OCL_ICD_VENDORS={SYSTEM}/ to use the system's drivers"
        ),
        None => "install your device's OpenCL driver, or one for the CPU (Debian: pocl-opencl-icd); in a container, add its .icd file too".to_owned(),
    }
}

fn with_vendors(cause: Cause, vendors: &Vendors) -> Cause {
    vendors.files.iter().fold(cause, |cause, vendor| {
        let problem = vendor.problem.as_deref().unwrap_or("it loads, so it may have found no device that it supports");
        cause.note(format!("{} names {:?}: {problem}", vendor.file, vendor.library), None)
    })
}

fn broken_driver(case: &Case) -> Option<Cause> {
    require!(case.end.is_none());
    let mut vendors = case.trace.launches.values().find_map(|launch| launch.vendors.clone())?;
    // A loader passes over a driver that merely does not load.
    let stops_a_program = |problem: &str| problem.starts_with("it crashes") || problem.starts_with("it hangs");
    vendors.files.retain(|vendor| vendor.problem.as_deref().is_some_and(stops_a_program));
    require!(!vendors.files.is_empty());
    let cause = cause!(
        0,
        "the loader loads every driver in this call, and {} of those in {} failed when tried alone",
        vendors.files.len(),
        vendors.folder
    );
    Some(with_vendors(cause, &vendors).help("reinstall that driver, or remove its .icd file"))
}

type PlatformEvidence<'a> = (u64, &'a Answers, &'a [(u64, Answers)]);

fn platforms(evidence: &[Evidence]) -> impl Iterator<Item = PlatformEvidence<'_>> + Clone {
    evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Platform { handle, answers, devices } => Some((*handle, answers, &devices[..])),
        _ => None,
    })
}

fn describe(device: &Answers) -> String {
    let kind = device.number(CL_DEVICE_TYPE).unwrap_or(0) & !CL_DEVICE_TYPE_DEFAULT;
    format!("\"{}\" ({})", device.text(CL_DEVICE_NAME).unwrap_or_default(), flags("device_type", kind))
}

fn no_such_device(case: &Case) -> Option<Cause> {
    require!(case.status() == Some(CL_DEVICE_NOT_FOUND));
    let (evidence, wanted) = (case.evidence(), case.arg("device_type")?);
    let in_list = || {
        properties::entries(&case.words("properties")?)
            .into_iter()
            .find(|(key, _)| *key == u64::from(CL_CONTEXT_PLATFORM))?
            .1
            .first()
            .copied()
    };
    let asked = case.arg("platform").or_else(in_list).unwrap_or(0);
    let (handle, answers, devices) = platforms(&evidence).find(|(handle, ..)| asked == 0 || *handle == asked)?;
    let name = |answers: &Answers| answers.text(CL_PLATFORM_NAME).unwrap_or_default().into_owned();
    let has_it = |devices: &[(u64, Answers)]| {
        devices.iter().any(|(_, device)| device.number(CL_DEVICE_TYPE).is_some_and(|kind| kind & wanted != 0))
    };
    require!(!has_it(devices));
    let own = listed(devices.iter().map(|(_, device)| describe(device)));
    let cause = cause!(
        CL_DEVICE_NOT_FOUND,
        "platform \"{}\" has no device of type {}; it has {own}",
        name(answers),
        flags("device_type", wanted)
    );
    Some(match platforms(&evidence).enumerate().find(|(_, (other, _, devices))| *other != handle && has_it(devices)) {
        Some((index, (_, answers, _))) => cause.help(format!(
            "platform {index}, \"{}\", has one: search every platform, not only the first",
            name(answers)
        )),
        None => {
            cause.help("no platform here has one: install that device's OpenCL driver, or accept CL_DEVICE_TYPE_ALL")
        }
    })
}

fn device_not_available(case: &Case) -> Option<Cause> {
    let (evidence, asked) = (case.evidence(), case.words("devices"));
    require!(case.status() == Some(CL_DEVICE_NOT_AVAILABLE));
    let is_asked = |handle: &u64| asked.as_ref().is_none_or(|asked| asked.contains(handle));
    let mut devices = platforms(&evidence).flat_map(|(.., devices)| devices);
    let (_, device) =
        devices.find(|(handle, device)| is_asked(handle) && device.number(CL_DEVICE_AVAILABLE) == Some(0))?;
    let cause = cause!(CL_DEVICE_NOT_AVAILABLE, "CL_DEVICE_AVAILABLE is CL_FALSE for {}", describe(device));
    Some(cause.help("another process may hold it in an exclusive mode, or the user may lack access to its device file"))
}

fn devices_of_two_platforms(case: &Case) -> Option<Cause> {
    let (evidence, asked) = (case.evidence(), case.words("devices")?);
    let owners: Vec<_> =
        platforms(&evidence).filter(|(.., devices)| devices.iter().any(|(handle, _)| asked.contains(handle))).collect();
    require!(owners.len() > 1);
    let names = listed(
        owners.iter().map(|(_, answers, _)| format!("\"{}\"", answers.text(CL_PLATFORM_NAME).unwrap_or_default())),
    );
    Some(
        cause!(CL_INVALID_DEVICE, "the devices belong to the platforms {names}")
            .help("make one context for each platform"),
    )
}
