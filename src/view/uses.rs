//! What a call's command reads and writes of each buffer and image, in words.

use std::collections::BTreeMap;

use crate::model::access::{self, Access, Certainty, Storage};
use crate::model::objects::ObjectId;
use crate::walk::Step;

/// The object that the call names, and the one that owns the bytes, which differs for a sub-buffer.
pub fn objects_of(access: &Access) -> impl Iterator<Item = ObjectId> {
    let named = access.target.object();
    let owner = if let Storage::Object(owner) = access.target.storage { Some(owner) } else { None };
    named.into_iter().chain(owner.filter(|_| owner != named))
}

/// For each object, a text such as `reads, may write bytes 0 to 63`.
pub fn describe(step: &Step) -> Vec<(ObjectId, String)> {
    let mut uses = BTreeMap::<_, Vec<String>>::new();
    let mut accesses = access::of(step, step.role, step.model);
    accesses.sort_by_key(Access::is_write);
    let adds_nothing = |access: &Access| {
        let exact =
            accesses.iter().filter(|other| other.certainty == Certainty::Exact && other.target == access.target);
        let mut alike = exact.filter(|other| other.is_write() == access.is_write());
        access.certainty != Certainty::Exact && alike.any(|other| other.region.covers(&access.region))
    };
    for access in accesses.iter().filter(|access| !adds_nothing(access)) {
        for object in objects_of(access) {
            let (text, texts) = (describe_one(access, object), uses.entry(object).or_default());
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
    }
    uses.into_iter().map(|(object, texts)| (object, texts.join(", "))).collect()
}

fn describe_one(access: &Access, object: ObjectId) -> String {
    let verb = match (access.is_certain(), access.is_write()) {
        (true, false) => "reads",
        (true, true) => "writes",
        (false, false) => "may read",
        (false, true) => "may write",
    };
    // An access that is not exact lies somewhere in its bytes.
    let within = if access.certainty == Certainty::Exact { "" } else { "in " };
    match access.target.object() {
        Some(named) if named != object => format!("{verb} {within}{}, through {named}", access.region),
        _ if !within.is_empty() && access.region.hull() == access.target.bounds => verb.to_owned(),
        _ => format!("{verb} {within}{}", access.bytes()),
    }
}
