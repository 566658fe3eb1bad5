//! Reads loops. A first reading finds the variables that a loop changes. The second treats those as unknown, except
//! for a counter that moves by a fixed step.

use super::domain::MAX_COUNTERS;
use super::expr::{Expr, Operator, Term};
use super::reader::{BodyReader, Jumps, Variable};
use super::values::SymbolicValue;
use crate::model::source::declarations::{Parsed, Unreadable};
use crate::model::source::token::{Token, split};

impl<'a> BodyReader<'a> {
    pub(super) fn for_loop(&mut self) -> Parsed<()> {
        let [start, condition, step] = split(self.group()?, ";").collect::<Vec<_>>()[..] else {
            return Err(Unreadable);
        };
        let outer = self.variables.len();
        self.simple_statement(start)?;
        self.repeat(condition, step, BodyReader::statement)?;
        self.variables.truncate(outer);
        Ok(())
    }

    pub(super) fn while_loop(&mut self) -> Parsed<()> {
        let condition = self.group()?;
        self.repeat(condition, &[], BodyReader::statement)
    }

    pub(super) fn do_loop(&mut self) -> Parsed<()> {
        self.repeat(&[], &[], |reader| {
            reader.statement()?;
            reader.expect("while")?;
            let condition = reader.until(";")?;
            reader.maybe(|reader| reader.condition_of(condition)).map(drop)
        })
    }

    fn repeat(&mut self, condition: &'a [Token], step: &'a [Token], body: fn(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let first_test = self.condition_of(condition)?;
        let (outer, entered) = (self.path.clone(), self.path.and(&first_test));
        self.spend(self.variables.len())?;
        let (tokens, before, sites) = (self.tokens, self.variables.clone(), self.sites.len());
        let (outer_jumps, was_trial) = (std::mem::take(&mut self.jumps), std::mem::replace(&mut self.is_trial, true));
        self.loops += 1;

        self.condition_of(condition)?;
        body(self)?;
        let after_body = self.variables.clone();
        self.value_of(step)?;
        self.forget_changes_since(&before);
        self.is_trial = was_trial;

        let Jumps { breaks, returns, .. } = self.jumps;
        if !was_trial {
            (self.tokens, self.path) = (tokens, entered.clone());
            let is_counted =
                !breaks && !returns && self.loops <= MAX_COUNTERS && self.count(step, &before, &after_body)?;
            self.sites.truncate(sites);
            let later_test = self.maybe(|reader| reader.condition_of(condition))?;
            self.path = if is_counted { entered.and(&later_test) } else { entered.clone() };
            body(self)?;
            self.forget_changes_since(&before);
            self.path = entered;
            self.maybe(|reader| reader.value_of(step))?;
            self.forget_changes_since(&before);
        }
        self.loops -= 1;
        self.path = if returns { outer.and(&Expr::unknown()) } else { outer };
        self.jumps = Jumps { returns: returns || outer_jumps.returns, ..outer_jumps };
        Ok(())
    }

    /// Gives its value in terms of the iteration to each variable that only `step` changes, and by a fixed amount.
    /// Returns whether there is one.
    fn count(&mut self, step: &'a [Token], before: &[Variable], after_body: &[Variable]) -> Parsed<bool> {
        let is_unchanged =
            |at: usize| before.get(at).zip(after_body.get(at)).is_some_and(|(a, b)| a.version == b.version);
        let mut counters = Vec::new();
        for part in split(step, ",") {
            let (name, operator, amount) = match part {
                [operator, name] | [name, operator] if operator.is("++") || operator.is("--") => (name, operator, None),
                [name, operator, amount @ ..] if operator.is("+=") || operator.is("-=") => {
                    (name, operator, Some(amount))
                }
                _ => continue,
            };
            let index = self.variable_named(&name.text).filter(|index| is_unchanged(*index));
            let is_named_once = step.iter().filter(|token| token.text == name.text).count() == 1;
            if let Some(index) = index.filter(|_| is_named_once)
                && let SymbolicValue::Integer(first, ty) = &before[index].value
            {
                let amount = amount.map(|tokens| self.value_of(tokens)).transpose()?;
                let amount = amount.map_or(Expr::constant(1), |amount| amount.as_index());
                let moved = amount.apply(Operator::Multiply, &Expr::new(Term::Counter(self.loops - 1)));
                let direction = if operator.text.starts_with('+') { Operator::Add } else { Operator::Subtract };
                if !matches!(moved.term(), Term::Unknown) {
                    counters.push((index, SymbolicValue::Integer(first.apply(direction, &moved), *ty)));
                }
            }
        }
        let has_counter = !counters.is_empty();
        counters.into_iter().for_each(|(index, value)| self.set(index, value));
        Ok(has_counter)
    }

    /// Reads code that may not run.
    pub(super) fn maybe<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let outer = self.path.clone();
        self.path = outer.and(&Expr::unknown());
        let result = read(self);
        self.path = outer;
        result
    }
}
