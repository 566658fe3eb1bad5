//! Judges each launch alone, by running it on two devices from the same data.

use anyhow::{Context, Result};

use super::compare::{Tolerance, compare};
use super::data::Data;
use super::op::{LaunchDetail, MemoryArgument, Name, Op};
use super::player::Player;
use super::window::Window;
use crate::model::numbers::Comparison;

/// The memory that a launch's arguments lie in, each once.
pub fn storages(launch: &LaunchDetail) -> Vec<Window> {
    let mut storages = Vec::from_iter(launch.operands.iter().map(|operand| operand.storage));
    storages.sort_by_key(|storage| storage.memory);
    storages.dedup();
    storages
}

/// Plays a launch on both. Returns each operand that is not the same on them afterwards, with its comparison.
pub fn launch_on_both<'o>(
    op: &'o Op,
    [first, second]: [&mut Player; 2],
    tolerance: Tolerance,
) -> Result<Vec<(&'o MemoryArgument, Comparison)>> {
    let (launch, queue): (_, Name) = op.launch().zip(op.object("command_queue")).context("it is no launch")?;
    let storages = storages(launch);
    first.finish().and_then(|()| second.finish())?;
    for storage in &storages {
        let bytes = first.read(queue, *storage)?;
        if bytes != second.read(queue, *storage)? {
            second.play(&storage.write(queue, Data::of(bytes)))?;
        }
    }
    // One after the other, so that two devices on one processor do not slow each other down.
    first.play(op).and_then(|()| first.finish())?;
    second.play(op).and_then(|()| second.finish())?;

    let mut unequal = Vec::<(&MemoryArgument, Comparison)>::new();
    for storage in storages {
        let [expected, found] = [first.read(queue, storage)?, second.read(queue, storage)?];
        // Of two parameters with the same memory, the later is more often the output.
        for operand in launch.operands.iter().rev().filter(|operand| operand.storage == storage) {
            let [expected, found] = [&expected, &found].map(|bytes| &bytes[operand.range.clone()]);
            let is_known = unequal.iter().any(|(other, _)| other.storage == storage && other.range == operand.range);
            if expected != found && !is_known {
                unequal.push((operand, compare(operand.element, expected, found, tolerance)));
            }
        }
    }
    Ok(unequal)
}
