//! Evidence about a build: its log, its kernels, its binaries and the files that it includes.

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;

use super::{answers, includes};
use crate::inside::api::{Call, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::options::OPTIONS;
use crate::inside::sys::memory::{Memory, zeros};
use crate::inside::write::thread::store_blob;
use crate::opencl::OpenCl;

const BUILD: [u32; 3] = [CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BINARY_TYPE];

/// # Safety
/// The call is a build, and has returned `returned`.
pub unsafe fn after_call(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let program = if call.plan.slot == Some(slot::clLinkProgram) { returned.result } else { call.args[0] };
    let has_ended = match returned.status {
        // A build with a callback may still be running, and a query could wait for it. The callback
        // may also have released the program.
        CL_SUCCESS => call.args[call.plan.notify?] == 0,
        CL_BUILD_PROGRAM_FAILURE
        | CL_COMPILE_PROGRAM_FAILURE
        | CL_LINK_PROGRAM_FAILURE
        | CL_INVALID_BUILD_OPTIONS
        | CL_INVALID_COMPILER_OPTIONS
        | CL_INVALID_LINKER_OPTIONS
        | CL_INVALID_BINARY => true,
        _ => false,
    };
    if !has_ended || program == 0 {
        return None;
    }
    let options = Memory::unproven(call.args).string(call.args[call.plan.options?], 1 << 20).unwrap_or_default();
    // SAFETY: the driver has accepted the program.
    Some(unsafe { outcome(driver, program, Some(&options)) })
}

/// Without `options`, the driver is asked for them.
///
/// # Safety
/// `program` is live.
pub unsafe fn outcome(driver: Driver, program: u64, options: Option<&[u8]>) -> Vec<Evidence> {
    // SAFETY: the caller's promise.
    let of_program = |query| unsafe { driver.get_program_info(program, query) };
    // SAFETY: the caller's promise, and each device is one of the program's.
    let of_build = |device, query| unsafe { driver.get_program_build_info(program, device, query) };
    let devices: Vec<u64> = of_program(CL_PROGRAM_DEVICES).array().unwrap_or_default();
    let builds: Vec<_> = devices.iter().map(|device| answers(&BUILD, |query| of_build(*device, query))).collect();
    let is_executable = builds.iter().any(|build| {
        build.number(CL_PROGRAM_BUILD_STATUS) == Some(0)
            && build.number(CL_PROGRAM_BINARY_TYPE).is_none_or(|kind| kind == CL_PROGRAM_BINARY_TYPE_EXECUTABLE.into())
    });
    let mut evidence: Vec<_> =
        devices.iter().zip(builds).map(|(&device, answers)| Evidence::Build { device, answers }).collect();
    if is_executable {
        evidence.extend(of_program(CL_PROGRAM_KERNEL_NAMES).text().map(Evidence::KernelNames));
    }
    if is_executable && OPTIONS.keeps_binaries {
        // SAFETY: the caller's promise.
        evidence.extend(unsafe { binaries(driver, program, &devices) }.unwrap_or_default());
    }
    let from_driver = || of_build(*devices.first()?, CL_PROGRAM_BUILD_OPTIONS).array().ok();
    let options = options.map(<[u8]>::to_vec).or_else(from_driver).unwrap_or_default();
    let source = of_program(CL_PROGRAM_SOURCE).array().unwrap_or_default();
    evidence.extend(includes::find(source, options.strip_suffix(b"\0").unwrap_or(&options)));
    evidence
}

/// # Safety
/// `program` is live, and `devices` are all of its own.
unsafe fn binaries(driver: Driver, program: u64, devices: &[u64]) -> Option<Vec<Evidence>> {
    // SAFETY: the caller's promise, and each buffer is as large as the driver has asked for.
    unsafe {
        let sizes: Vec<usize> = driver.get_program_info(program, CL_PROGRAM_BINARY_SIZES).array().ok()?;
        let mut binaries: Vec<_> = sizes.into_iter().map(zeros).collect::<Option<_>>()?;
        let mut pointers: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr() as usize).collect();
        driver.get_program_info(program, CL_PROGRAM_BINARIES).fill(&mut pointers[..]).ok()?;
        let built = devices.iter().zip(&binaries).filter(|(_, binary)| !binary.is_empty());
        built.map(|(device, binary)| Some(Evidence::Binary { device: *device, key: store_blob(binary)? })).collect()
    }
}
