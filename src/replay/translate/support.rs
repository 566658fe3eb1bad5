//! Which functions a replay calls, which it only follows, and which it cannot replay.

use cltrace_schema::api::{Effect, Function, rows};

use crate::replay::op::Exported;

pub const SHARES_GRAPHICS: &str = "it shares memory with a graphics API, whose contents are not in the trace; \
    turn the program's OpenGL or Vulkan sharing off, or record one launch with --capture KERNEL";
pub const FINE_GRAINED: &str = "it uses fine-grained shared virtual memory, which the program changes without a call; \
    use coarse-grained memory, or record one launch with --capture KERNEL";
pub const DEVICE_QUEUE: &str = "it uses a device-side queue; replay an earlier launch with --kernel KERNEL:N";
const NATIVE_KERNEL: &str = "a native kernel is the program's own code, which is not in the trace; replay an earlier launch with --kernel KERNEL:N";
const COMMAND_BUFFER: &str = "cltrace does not replay command buffers; turn the program's use of them off";
const EXTENSION: &str = "cltrace does not replay this extension; \
    turn the program's use of it off, or replay an earlier launch with --kernel KERNEL:N";
const OTHER_SIGNATURE: &str =
    "the trace gives the function other parameters; replay it with the cltrace that recorded it";

#[derive(Clone, Copy)]
pub enum Treatment {
    Call(&'static Exported),
    /// It changes nothing on a device, though it may tell of a reference or of a command's end.
    Observed(Option<&'static Exported>),
    Refused(&'static str),
}

impl Treatment {
    /// A trace has its own signatures. A call is made only by the table's, and only if the two agree.
    pub fn of(function: &Function) -> Treatment {
        let name = function.name;
        let core_name = match name {
            "clCreateCommandQueueWithPropertiesKHR" | "clCreateProgramWithILKHR" => name.trim_end_matches("KHR"),
            _ => name,
        };
        let agrees = |own: &Function| own.params == function.params && own.returns == function.returns;
        let exported = Exported::find(core_name).filter(|exported| agrees(exported.row));
        let is_harmless = ["clGet", "clUnload", "clCreateSubDevices"].iter().any(|start| name.starts_with(start))
            || name.ends_with("Callback")
            || function
                .params
                .first()
                .is_some_and(|first| matches!(first.effect, Some(Effect::Retain | Effect::Release)))
            || ["clSetMemObjectDestructorAPPLE", "clSetPerfHintQCOM", "clAddCommentINTEL"].contains(&name);
        match exported {
            _ if is_harmless => Treatment::Observed(exported),
            _ if name.contains("GL") || name.contains("ExternalMem") => Treatment::Refused(SHARES_GRAPHICS),
            _ if name == "clEnqueueNativeKernel" => Treatment::Refused(NATIVE_KERNEL),
            _ if name == "clSetDefaultDeviceCommandQueue" => Treatment::Refused(DEVICE_QUEUE),
            _ if name.contains("CommandBuffer") => Treatment::Refused(COMMAND_BUFFER),
            Some(exported) => Treatment::Call(exported),
            None if rows().iter().any(|row| row.function.name == name && row.slot.is_none()) => {
                Treatment::Refused(EXTENSION)
            }
            None => Treatment::Refused(OTHER_SIGNATURE),
        }
    }
}
