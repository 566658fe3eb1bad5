//! What a function means to the model. It follows from the signature, once for each call site.

use cltrace_schema::api::{Effect, Element, Function, Kind, Returns};

use super::command::Direction;

/// It is copied for every call, so it is one aligned word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8, align(8))]
pub enum Role {
    None,
    /// It makes objects, or may hand some out.
    Makes,
    Retains,
    Releases,
    Builds,
    SetsArgument,
    SetsPointerArgument,
    Enqueues(Enqueue),
    Flushes,
    Finishes,
    WaitsForEvents,
    QueriesEvent,
    SetsUserEvent,
    SetsEventCallback,
    SetsQueueProperty,
    Allocates,
    Frees,
    Note(Note),
}

/// What the tracer wrote among the calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Note {
    CommandEnded,
    EventEnded,
    BuildEnded,
    ContextMessage,
    RangeBegan,
    RangeEnded,
    Paused,
    Resumed,
    ProgramReplaced,
    LaunchCaptured,
    LaunchResults,
    OutputsHashed,
    WaitFailed,
    WaitSkipped,
    StackMemoryUsed,
    Other,
}

/// A `u8` is the index of a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Enqueue {
    pub task: Task,
    pub event: u8,
    pub wait_list: Option<u8>,
    pub blocking: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Kernel,
    /// `None` where the pointers decide the direction. `amount` is a size or a region.
    Transfer {
        direction: Option<Direction>,
        amount: u8,
    },
    FreesPointers,
    Other,
}

impl Role {
    pub fn of(function: &Function) -> Role {
        let hands_out = |element| matches!(element, Element::Handle(_) | Element::Info);
        match (function.name, function.params.first().and_then(|param| param.effect), function.event()) {
            (name, ..) if function.is_note() => Role::Note(note(name)),
            ("clSetKernelArg", ..) => Role::SetsArgument,
            ("clFlush", ..) => Role::Flushes,
            ("clFinish", ..) => Role::Finishes,
            ("clWaitForEvents", ..) => Role::WaitsForEvents,
            ("clGetEventInfo", ..) => Role::QueriesEvent,
            ("clSetUserEventStatus", ..) => Role::SetsUserEvent,
            ("clSetEventCallback", ..) => Role::SetsEventCallback,
            ("clSetCommandQueueProperty", ..) => Role::SetsQueueProperty,
            ("clBuildProgram" | "clCompileProgram" | "clLinkProgram", ..) => Role::Builds,
            (
                "clSVMFree"
                | "clSVMFreeARM"
                | "clMemFreeINTEL"
                | "clMemBlockingFreeINTEL"
                | "clSVMFreeWithPropertiesKHR",
                ..,
            ) => Role::Frees,
            (name, ..) if name.starts_with("clSetKernelArg") => Role::SetsPointerArgument,
            (_, Some(Effect::Retain), _) => Role::Retains,
            (_, Some(Effect::Release), _) => Role::Releases,
            (_, _, Some(event)) => Role::Enqueues(Enqueue {
                task: task(function),
                event: event as u8,
                wait_list: function.param("event_wait_list").map(|index| index as u8),
                blocking: function.blocking().map(|index| index as u8),
            }),
            _ if function.returns == Returns::Allocation => Role::Allocates,
            _ if matches!(function.returns, Returns::New(_)) => Role::Makes,
            _ if function.params.iter().any(|param| param.out && hands_out(param.ty.element)) => Role::Makes,
            _ => Role::None,
        }
    }
}

fn note(name: &str) -> Note {
    match name {
        "command_ended" => Note::CommandEnded,
        "event_ended" => Note::EventEnded,
        "build_ended" => Note::BuildEnded,
        "context_message" => Note::ContextMessage,
        "range_began" => Note::RangeBegan,
        "range_ended" => Note::RangeEnded,
        "recording_paused" => Note::Paused,
        "recording_resumed" => Note::Resumed,
        "program_replaced" => Note::ProgramReplaced,
        "launch_captured" => Note::LaunchCaptured,
        "launch_results" => Note::LaunchResults,
        "outputs_hashed" => Note::OutputsHashed,
        "wait_failed" => Note::WaitFailed,
        "wait_skipped" => Note::WaitSkipped,
        "stack_memory_used" => Note::StackMemoryUsed,
        _ => Note::Other,
    }
}

fn task(function: &Function) -> Task {
    const DIRECTIONS: [(&str, Option<Direction>); 7] = [
        ("Read", Some(Direction::Read)),
        ("Write", Some(Direction::Write)),
        ("Copy", Some(Direction::Copy)),
        ("Fill", Some(Direction::Fill)),
        ("Memset", Some(Direction::Fill)),
        ("Map", Some(Direction::Map)),
        ("Memcpy", None),
    ];
    let direction = DIRECTIONS.into_iter().find(|(word, _)| function.name.contains(word));
    match (direction, function.param("size").or(function.param("region"))) {
        _ if function.params.get(1).is_some_and(|param| param.ty.element == Element::Handle(Kind::Kernel)) => {
            Task::Kernel
        }
        _ if function.param("pfn_free_func").is_some() => Task::FreesPointers,
        (Some((_, direction)), Some(amount)) => Task::Transfer { direction, amount: amount as u8 },
        _ => Task::Other,
    }
}
