//! Integer expressions over a work-item's ids, a launch's sizes and a kernel's arguments.

use std::rc::Rc;

use crate::model::source::types::{Class, Numeric};

/// An expression with more nodes counts as unknown.
const MAX_NODES: u32 = 400;

#[derive(Clone)]
pub struct Expr(Rc<Node>);

struct Node {
    term: Term,
    nodes: u32,
    /// A bit for each parameter that it uses, where the last stands for all the later ones too.
    arguments: u64,
    uses_groups: bool,
}

/// Arithmetic is that of whole numbers, which never wrap.
pub enum Term {
    Unknown,
    Constant(i64),
    Argument(usize, ScalarInteger),
    /// Of the image that a parameter is given, along an axis.
    ImageSize(usize, usize),
    WorkItem(WorkItem, usize),
    /// How many iterations the loop at this depth has completed.
    Counter(usize),
    Binary(Operator, Expr, Expr),
    Not(Expr),
    /// The value, if it always fits in the type. Otherwise it wraps, and is unknown.
    Fits(ScalarInteger, Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum WorkItem {
    GlobalId,
    LocalId,
    GroupId,
    GlobalSize,
    LocalSize,
    Groups,
    GlobalOffset,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    Min,
    Max,
    Less,
    Equal,
    And,
    Or,
}

/// A scalar integer type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScalarInteger {
    pub bytes: usize,
    pub is_unsigned: bool,
}

impl ScalarInteger {
    pub const INT: ScalarInteger = ScalarInteger { bytes: 4, is_unsigned: false };

    /// The type of each lane.
    pub fn of(numeric: Numeric) -> Option<ScalarInteger> {
        (numeric.class != Class::Float)
            .then_some(ScalarInteger { bytes: numeric.width, is_unsigned: numeric.class == Class::Unsigned })
    }

    pub fn holds(self, value: i128) -> bool {
        let bits = 8 * self.bytes as u32;
        if self.is_unsigned { value >> bits == 0 } else { matches!(value >> (bits - 1), 0 | -1) }
    }

    /// C's usual arithmetic conversions.
    pub fn common_with(self, other: ScalarInteger) -> ScalarInteger {
        self.max(other).max(ScalarInteger::INT)
    }
}

impl Expr {
    pub fn new(term: Term) -> Expr {
        let (nodes, arguments, uses_groups) = match &term {
            Term::Argument(index, _) | Term::ImageSize(index, _) => (1, 1 << (*index).min(63), false),
            Term::WorkItem(query, _) => (1, 0, matches!(query, WorkItem::LocalId | WorkItem::GroupId)),
            Term::Binary(_, Expr(a), Expr(b)) => {
                (1 + a.nodes + b.nodes, a.arguments | b.arguments, a.uses_groups || b.uses_groups)
            }
            Term::Not(Expr(inner)) | Term::Fits(_, Expr(inner)) => {
                (1 + inner.nodes, inner.arguments, inner.uses_groups)
            }
            Term::Unknown | Term::Constant(_) | Term::Counter(_) => (1, 0, false),
        };
        if nodes > MAX_NODES { Expr::unknown() } else { Expr(Rc::new(Node { term, nodes, arguments, uses_groups })) }
    }

    pub fn unknown() -> Expr {
        Expr::new(Term::Unknown)
    }

    pub fn constant(value: i64) -> Expr {
        Expr::new(Term::Constant(value))
    }

    pub fn term(&self) -> &Term {
        &self.0.term
    }

    pub fn is_same(&self, other: &Expr) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn may_use_argument(&self, index: usize) -> bool {
        self.0.arguments >> index.min(63) & 1 != 0
    }

    pub fn uses_groups(&self) -> bool {
        self.0.uses_groups
    }

    /// Whether it is 0 or 1, as a comparison is.
    pub fn is_truth_value(&self) -> bool {
        use Operator::*;
        matches!(self.term(), Term::Not(_) | Term::Binary(Less | Equal | And | Or, ..))
    }

    pub fn apply(&self, operator: Operator, other: &Expr) -> Expr {
        match (operator, self.term(), other.term()) {
            (Operator::And, Term::Constant(0), _) => self.clone(),
            (Operator::Or, _, Term::Constant(0)) if self.is_truth_value() => self.clone(),
            (Operator::Add, Term::Constant(0), _) => other.clone(),
            (Operator::Or, Term::Constant(0), _) | (Operator::And, Term::Constant(1), _) if other.is_truth_value() => {
                other.clone()
            }
            (Operator::And | Operator::Or, ..) => Expr::new(Term::Binary(operator, self.clone(), other.clone())),
            (_, Term::Unknown, _) | (_, _, Term::Unknown) => Expr::unknown(),
            _ => Expr::new(Term::Binary(operator, self.clone(), other.clone())),
        }
    }

    pub fn and(&self, other: &Expr) -> Expr {
        self.apply(Operator::And, other)
    }

    pub fn negated(&self) -> Expr {
        Expr::new(Term::Not(self.clone()))
    }

    /// Sums and products may wrap on their way to a result that fits. So this is needed only where a value is compared,
    /// divided or widened.
    pub fn fitting(&self, ty: ScalarInteger) -> Expr {
        match self.term() {
            Term::Unknown => self.clone(),
            _ if self.is_truth_value() => self.clone(),
            Term::Constant(value) if ty.holds((*value).into()) => self.clone(),
            Term::Argument(_, own) | Term::Fits(own, _) if *own == ty => self.clone(),
            _ => Expr::new(Term::Fits(ty, self.clone())),
        }
    }
}
