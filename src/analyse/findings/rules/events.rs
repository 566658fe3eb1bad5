//! Rules for events, waits and profiling.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::case::constant;
use super::{Case, Cause, Rule, cause};
use crate::model::detail::Event;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clGetEventProfilingInfo" => &[no_profiling],
        "clSetUserEventStatus" => &[not_a_user_event, bad_user_status],
        "clSetEventCallback" => &[bad_callback_type],
        name if name == "clWaitForEvents" || function.event().is_some() => &[failed_user_event],
        _ => &[],
    }
}

fn no_profiling(case: &Case) -> Option<Cause> {
    let (status, event) = (case.has_status(&[CL_PROFILING_INFO_NOT_AVAILABLE])?, case.subject()?);
    Some(match event.event()? {
        Event::User(_) => cause!(status, "{} is a user event, which has no times", event.id).made(event),
        Event::Command { queue, .. } if queue.properties & CL_QUEUE_PROFILING_ENABLE == 0 && queue.made.is_some() => {
            let cause = cause!(
                status,
                "{} comes from {}, which was made without CL_QUEUE_PROFILING_ENABLE",
                event.id,
                queue.id
            );
            cause.help("make the queue with that property").note(format!("{} was made", queue.id), queue.made)
        }
        // A callback may have told the program that the command is complete.
        Event::Command { has_callback: true, .. } => return None,
        Event::Command { id, .. } => {
            let command = case.model.backlog.get(*id).filter(|command| command.deadline.is_none())?;
            let cause = cause!(
                status,
                "nothing has waited for {}, and its times exist only once the command is complete",
                event.id
            );
            cause
                .help("call clWaitForEvents or clFinish first")
                .note(format!("{} was enqueued", command.name()), Some(command.origin))
        }
    })
}

fn not_a_user_event(case: &Case) -> Option<Cause> {
    let event = case.subject().filter(|_| case.failed())?;
    Some(match event.event()? {
        Event::Command { .. } => {
            cause!(CL_INVALID_EVENT, "{} belongs to a command, and only clCreateUserEvent's can be set", event.id)
                .made(event)
        }
        Event::User(Some((status, origin))) => cause!(
            CL_INVALID_OPERATION,
            "{} is {} already, and can be set only once",
            event.id,
            constant("execution_status", *status)
        )
        .help("make a new user event each time")
        .note("it was set", Some(*origin)),
        Event::User(None) => return None,
    })
}

fn bad_user_status(case: &Case) -> Option<Cause> {
    let status = Some(case.at(1) as i32).filter(|status| *status > CL_COMPLETE)?;
    Some(cause!(
        CL_INVALID_VALUE,
        "execution_status is {}, and must be CL_COMPLETE or negative",
        constant("execution_status", status)
    ))
}

fn bad_callback_type(case: &Case) -> Option<Cause> {
    let status = Some(case.at(1) as i32).filter(|status| !(CL_COMPLETE..=CL_SUBMITTED).contains(status))?;
    Some(cause!(
        CL_INVALID_VALUE,
        "command_exec_callback_type is {}, and must be CL_SUBMITTED, CL_RUNNING or CL_COMPLETE",
        constant("execution_status", status)
    ))
}

fn failed_user_event(case: &Case) -> Option<Cause> {
    let status = case.has_status(&[CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST])?;
    let (failed, given, origin) = case.history.failed_user_event?;
    let listed = case.words("event_list").or_else(|| case.words("event_wait_list"))?;
    let leads_to_it = |address: &u64| {
        let object = case.model.objects.get(*address)?;
        let command = if let Event::Command { id, .. } = object.event()? { case.model.backlog.get(*id) } else { None };
        (object.id == failed || command?.waits.iter().any(|wait| wait.event == failed)).then_some(object.id)
    };
    let event = listed.iter().find_map(leads_to_it)?;
    let link = if event == failed { String::new() } else { format!("{event}, whose command waits for ") };
    Some(
        cause!(status, "the call waits for {link}{failed}, a user event that was given the status {given}")
            .note("it was set", Some(origin)),
    )
}
