//! Walks the calling thread's native frames by the unwind tables of the loaded modules, and trusts nothing on the stack.
//!
//! The C++ runtime's unwinder reads whatever a stack leads it to. That is right for an exception, but a fiber, generated
//! code or an overwritten return address makes it crash. Here each read of the stack is checked, an address outside
//! every module ends the walk, and the number of steps is bounded.

use std::ops::{ControlFlow, Range};

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Value,
};

use crate::inside::sys::arch::{self, REGISTERS, RETURN_ADDRESS, STACK_POINTER};
use crate::inside::sys::loaded;
use crate::inside::sys::loaded::UnwindTables;
use crate::inside::sys::memory::read_stack_word;

const MAX_STEPS: usize = 512;
const MAX_OPERATIONS: u32 = 256;

#[derive(Clone, Copy)]
pub struct StackFrame {
    /// The return address.
    pub address: usize,
    /// Where it lies on the stack, or 0.
    pub location: usize,
    /// The stack pointer of the function that it returns to. The variables of the function that returns lie below.
    pub end: usize,
    /// A signal has interrupted its function, which has made no call.
    pub is_interrupted: bool,
}

/// What is known of a register in one frame. Most saved registers are never needed, so they are not read.
#[derive(Clone, Copy)]
enum Content {
    Unknown,
    Value(u64),
    SavedAt(u64),
}

/// The default takes tens of kilobytes, which a fiber's stack may lack.
struct Small;

impl UnwindContextStorage<usize> for Small {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Small>; 4];
}

struct Cursor {
    registers: [Content; REGISTERS],
    /// The address of the next instruction.
    next: u64,
    /// It is a return address, which can lie just past the end of its function. A signal's is not.
    follows_call: bool,
    live: Range<usize>,
}

/// Visits this thread's frames, innermost first. `live` is the part of its stack that is known to be readable.
#[inline(never)]
pub fn walk(live: Range<usize>, mut visit: impl FnMut(StackFrame) -> ControlFlow<()>) {
    let (saved, next) = arch::registers();
    let mut cursor = Cursor { registers: saved.map(Content::Value), next, follows_call: false, live };
    let mut context = UnwindContext::<usize, Small>::new_in();
    for _ in 0..MAX_STEPS {
        let inside = cursor.next - u64::from(cursor.follows_call);
        let frame = cursor.step_over_signal().or_else(|| {
            loaded::with_unwind_tables(inside as usize, |tables| cursor.step(tables, inside, &mut context))
        });
        if frame.is_none_or(|frame| visit(frame).is_break()) {
            return;
        }
    }
}

impl Cursor {
    fn value(&self, content: Content) -> Option<u64> {
        match content {
            Content::Unknown => None,
            Content::Value(value) => Some(value),
            Content::SavedAt(address) => read_stack_word(&self.live, address),
        }
    }

    fn register(&self, register: Register) -> Option<u64> {
        self.value(*self.registers.get(usize::from(register.0))?)
    }

    /// Moves to the interrupted function, if this is a signal's frame that no table describes.
    fn step_over_signal(&mut self) -> Option<StackFrame> {
        let context = arch::signal_context(self.next, self.register(STACK_POINTER)?)?;
        let registers =
            std::array::from_fn(|number| Content::SavedAt(context.registers.wrapping_add(8 * number as u64)));
        self.move_to(registers, Content::SavedAt(context.next_instruction), true)
    }

    fn move_to(&mut self, registers: [Content; REGISTERS], next: Content, is_interrupted: bool) -> Option<StackFrame> {
        let end = self.value(registers[usize::from(STACK_POINTER.0)])? as usize;
        self.next = self.value(next).map(arch::code_address).filter(|address| (1 << 12..1 << 56).contains(address))?;
        (self.registers, self.follows_call) = (registers, !is_interrupted);
        let location = if let Content::SavedAt(location) = next { location as usize } else { 0 };
        Some(StackFrame { address: self.next as usize, location, end, is_interrupted })
    }

    /// Moves to the caller of the function that holds `address`.
    fn step(
        &mut self,
        tables: UnwindTables,
        address: u64,
        context: &mut UnwindContext<usize, Small>,
    ) -> Option<StackFrame> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(tables.index.as_ptr() as u64);
        let index = EhFrameHdr::new(tables.index, LittleEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (mut section, bases) =
            (EhFrame::new(tables.from(start as usize)?, LittleEndian), bases.set_eh_frame(start));
        section.set_vendor(arch::DWARF_DIALECT);
        let function = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        let row = function.unwind_info_for_address(&section, &bases, context, address).ok()?;

        let evaluate = |expression, start| self.evaluate(&section, function.cie().encoding(), expression, start);
        let frame_address = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => self.register(register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = self.registers;
        caller[usize::from(STACK_POINTER.0)] = Content::Value(frame_address);
        // Only a function that has made no call can still have its return address in a register.
        if self.follows_call {
            caller[usize::from(RETURN_ADDRESS.0)] = Content::Unknown;
        }
        for (register, rule) in row.registers().filter(|(register, _)| usize::from(register.0) < REGISTERS) {
            let content = match *rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => Some(Content::SavedAt(frame_address.wrapping_add_signed(offset))),
                RegisterRule::ValOffset(offset) => Some(Content::Value(frame_address.wrapping_add_signed(offset))),
                RegisterRule::Register(other) => self.registers.get(usize::from(other.0)).copied(),
                RegisterRule::Expression(expression) => evaluate(expression, Some(frame_address)).map(Content::SavedAt),
                RegisterRule::ValExpression(expression) => {
                    evaluate(expression, Some(frame_address)).map(Content::Value)
                }
                _ => None,
            };
            caller[usize::from(register.0)] = content.unwrap_or(Content::Unknown);
        }

        // A stack grows downwards, and a function that has made a call takes some of it. Only a signal's frame may
        // lead to another stack.
        let is_signal = function.is_signal_trampoline();
        if !is_signal && frame_address < self.register(STACK_POINTER)?.saturating_add(self.follows_call.into()) {
            return None;
        }
        self.move_to(caller, caller[usize::from(RETURN_ADDRESS.0)], is_signal)
    }

    fn evaluate(
        &self,
        section: &EhFrame<EndianSlice<LittleEndian>>,
        encoding: Encoding,
        expression: UnwindExpression<usize>,
        start: Option<u64>,
    ) -> Option<u64> {
        let mut evaluation = expression.get(section).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        start.into_iter().for_each(|start| evaluation.set_initial_value(start));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(read_stack_word(&self.live, address)?))
                }
                _ => return None,
            };
        }
    }
}
