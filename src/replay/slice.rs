//! Follows what each call depends on, so that any call can be cut out of a run with all that it needs.
//!
//! Each object holds the call that made it, and each storage the last call that wrote it. Those calls hold what they
//! depended on in turn. So memory follows the live objects, and a history that grows too long is dropped.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use cltrace_schema::api::Kind;

use super::op::{Arg, Instruction, Name, NameKind, Op, OpDetail};
use super::registry::Registry;

/// The longest chain of commands that is kept for the contents of a storage.
const MAX_DEPTH: u32 = 50;
/// So many released objects are remembered, for a call that fails because it uses one.
const REMEMBERED_RELEASES: usize = 256;

pub struct SliceNode {
    /// Its position in the run.
    pub number: u64,
    pub op: Op,
    /// The calls that made and set up its objects.
    setup: Vec<Rc<SliceNode>>,
    /// The calls that gave its memory its contents, or `None` if those are too many.
    inputs: Option<Vec<Rc<SliceNode>>>,
    depth: u32,
}

/// By index: the call that set the argument, and the objects in it.
type SlicedArguments = BTreeMap<u64, (Rc<SliceNode>, Vec<Rc<Tracked>>)>;

struct Tracked {
    /// The call that made it or, for a program, that built it.
    made: RefCell<Rc<SliceNode>>,
    arguments: RefCell<SlicedArguments>,
    written: RefCell<Option<Rc<SliceNode>>>,
    _parents: Vec<Rc<Tracked>>,
}

#[derive(Default)]
pub struct Slicer {
    objects: Registry<Tracked>,
    /// The releases that ended objects, latest last.
    releases: VecDeque<(Name, Rc<SliceNode>)>,
    count: u64,
}

/// Some calls in their recorded order.
#[derive(Default)]
pub struct CallSubset {
    pub nodes: BTreeMap<u64, Rc<SliceNode>>,
    /// The calls that gave some memory its contents are missing.
    pub lacks_inputs: bool,
}

impl Tracked {
    fn new(made: &Rc<SliceNode>, arguments: SlicedArguments, parents: Vec<Rc<Tracked>>) -> Rc<Tracked> {
        Rc::new(Tracked {
            made: made.clone().into(),
            arguments: arguments.into(),
            written: None.into(),
            _parents: parents,
        })
    }
}

impl Slicer {
    /// Returns the node of a call.
    pub fn follow(&mut self, instruction: &Instruction) -> Option<Rc<SliceNode>> {
        self.count += 1;
        match *instruction {
            Instruction::Call(ref op) => return Some(self.add(op)),
            Instruction::Retain(name) => self.objects.retain(name),
            Instruction::Release(name) => self.release(name),
            Instruction::Compare(..) | Instruction::Gated(_) => {}
        }
        None
    }

    /// Whether nothing has written the storage since this call.
    pub fn is_last_write(&self, storage: Name, node: &Rc<SliceNode>) -> bool {
        self.objects
            .get(storage)
            .is_some_and(|tracked| tracked.written.borrow().as_ref().is_some_and(|last| Rc::ptr_eq(last, node)))
    }

    /// The releases of objects that a call still uses.
    pub fn releases_before(&self, op: &Op) -> Vec<Rc<SliceNode>> {
        let kernel = op.launch().and(op.object("kernel")).and_then(|kernel| self.objects.get(kernel));
        let arguments = kernel.iter().flat_map(|kernel| {
            Vec::from_iter(kernel.arguments.borrow().values().flat_map(|(node, _)| node.op.names()))
        });
        // An object that another keeps alive is still valid, but the other may not be in the slice.
        let names = Vec::from_iter(op.names().filter(|name| self.objects.get(*name).is_none()).chain(arguments));
        self.releases.iter().filter(|(name, _)| names.contains(name)).map(|(_, node)| node.clone()).collect()
    }

    fn add(&mut self, op: &Op) -> Rc<SliceNode> {
        // A command that is waited for only gives an order, which a slice keeps in its own way.
        let find = |name| {
            self.objects
                .get(name)
                .filter(|it| it.made.borrow().op.event != Some(name) || op.object("event") == Some(name))
        };
        let used = Vec::from_iter(op.names().filter_map(find));
        let kernel = op.object("kernel").filter(|_| op.is_command()).or(op.object("source_kernel"));
        let arguments = kernel
            .and_then(|kernel| self.objects.get(kernel))
            .map(|kernel| kernel.arguments.borrow().clone())
            .unwrap_or_default();
        let mut setup = Vec::from_iter(used.iter().map(|tracked| tracked.made.borrow().clone()));
        // A build takes the place of the one before it.
        if let [earlier, ..] = &setup[..]
            && op.arg("options").is_some()
            && earlier.op.name() == op.name()
            && op.result.is_none()
        {
            setup[0] = earlier.setup.first().unwrap_or(earlier).clone();
        }
        setup.extend(arguments.values().map(|(node, _)| node.clone()));

        let written = |name| self.objects.get(name)?.written.borrow().clone();
        let inputs = Vec::from_iter(
            op.effects.iter().filter(|effect| !effect.replaces).filter_map(|effect| written(effect.storage)),
        );
        let depth = inputs
            .iter()
            .chain(&setup)
            .map(|node| node.depth)
            .max()
            .unwrap_or(0)
            .saturating_add(op.is_command().into());
        let inputs = Some(inputs).filter(|_| depth <= MAX_DEPTH);
        let node = Rc::new(SliceNode { number: self.count, op: op.clone(), setup, inputs, depth });
        if !op.is_unplayable {
            self.apply(&node, used, arguments);
        }
        node
    }

    fn apply(&mut self, node: &Rc<SliceNode>, used: Vec<Rc<Tracked>>, arguments: SlicedArguments) {
        let op = &node.op;
        for storage in
            op.effects.iter().filter(|effect| effect.writes).filter_map(|effect| self.objects.get(effect.storage))
        {
            storage.written.replace(Some(node.clone()));
        }
        let is_changed = op.arg("options").is_some() && op.result.is_none()
            || ["clSetUserEventStatus", "clSetProgramSpecializationConstant"].contains(&op.name());
        match (op.kernel_setting(), used.split_first()) {
            (Some((_, index)), Some((kernel, objects))) => {
                _ = kernel.arguments.borrow_mut().insert(index, (node.clone(), objects.to_vec()))
            }
            (_, Some((object, _))) if is_changed => _ = object.made.replace(node.clone()),
            _ => {}
        }
        if let Some(event) = op.event {
            self.objects.insert(event, Tracked::new(node, SlicedArguments::new(), Vec::new()));
        }
        let destination = if let OpDetail::Read(readback) = &op.detail { Some(readback.host) } else { None };
        if let Some(name) = op.result.or(destination) {
            self.objects.insert(name, Tracked::new(node, arguments, used));
        }
    }

    fn release(&mut self, name: Name) {
        let function = match name.kind {
            NameKind::Object(Kind::Context) => Some("clReleaseContext"),
            NameKind::Object(Kind::Queue) => Some("clReleaseCommandQueue"),
            NameKind::Object(Kind::Buffer | Kind::Image | Kind::Pipe) => Some("clReleaseMemObject"),
            NameKind::Object(Kind::Sampler) => Some("clReleaseSampler"),
            NameKind::Object(Kind::Program) => Some("clReleaseProgram"),
            NameKind::Object(Kind::Kernel) => Some("clReleaseKernel"),
            _ => None,
        };
        let (Some(tracked), Some(function)) = (self.objects.release(name), function) else { return };
        let mut op = Op::new(function, []);
        op.args[0] = Arg::Object(name);
        let setup = vec![tracked.made.borrow().clone()];
        self.releases.push_back((
            name,
            Rc::new(SliceNode { number: self.count, op, setup, inputs: Some(Vec::new()), depth: 0 }),
        ));
        if self.releases.len() > REMEMBERED_RELEASES {
            self.releases.pop_front();
        }
    }
}

impl CallSubset {
    /// Adds a call and what it depends on. Without `with_inputs`, its memory holds what it was created with.
    pub fn add(&mut self, node: &Rc<SliceNode>, with_inputs: bool) {
        let mut wanted = vec![node.clone()];
        while let Some(node) = wanted.pop() {
            if self.nodes.insert(node.number, node.clone()).is_none() {
                wanted.extend(node.setup.iter().cloned());
                match (&node.inputs, with_inputs) {
                    (Some(inputs), true) => wanted.extend(inputs.iter().cloned()),
                    (None, true) => self.lacks_inputs = true,
                    (_, false) => {}
                }
            }
        }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.nodes.values().map(|node| &node.op)
    }
}
