//! The names of OpenCL's constants, in groups, with the type of each query's answer.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use crate::api::{Type, parse_type};

const FILES: [&str; 5] = [
    include_str!("../names/status.names"),
    include_str!("../names/enums.names"),
    include_str!("../names/flags.names"),
    include_str!("../names/properties.names"),
    include_str!("../names/queries.names"),
];

#[derive(Debug)]
pub struct Constant {
    pub name: &'static str,
    pub value: i64,
    /// The type of the value that goes with this query or property, where it is known.
    pub ty: Option<Type>,
}

struct Group {
    lines: &'static str,
    constants: OnceLock<Vec<Constant>>,
}

static GROUPS: LazyLock<FxHashMap<&str, Group>> = LazyLock::new(|| {
    let sections = FILES.into_iter().flat_map(|file| file.split("\n[").skip(1));
    let headed = sections.filter_map(|section| section.split_once("]\n"));
    headed.map(|(name, lines)| (name, Group { lines, constants: OnceLock::new() })).collect()
});

/// The constants of a group, in order of value. An unknown group has none.
pub fn group(name: &str) -> &'static [Constant] {
    let Some(group) = GROUPS.get(name) else { return &[] };
    group.constants.get_or_init(|| {
        let mut constants: Vec<_> = group.lines.lines().filter(|line| !line.starts_with('#')).map(parse).collect();
        constants.sort_by_key(|constant| constant.value);
        constants
    })
}

pub fn find(group_name: &str, value: i64) -> Option<&'static Constant> {
    let constants = group(group_name);
    constants.binary_search_by_key(&value, |constant| constant.value).ok().map(|index| &constants[index])
}

/// Whether some group has a constant with this value.
pub fn is_assigned(value: i64) -> bool {
    GROUPS.keys().any(|name| find(name, value).is_some())
}

pub fn status_name(status: i32) -> Option<&'static str> {
    if status == 0 { Some("CL_SUCCESS") } else { find("status", status.into()).map(|constant| constant.name) }
}

/// Displays a status by name and number.
pub struct Status(pub i32);

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match status_name(self.0) {
            Some(name) if self.0 == 0 => f.write_str(name),
            Some(name) => write!(f, "{name} ({})", self.0),
            None => write!(f, "status {}", self.0),
        }
    }
}

/// The name that `wrong` is likely a slip for.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let shortened = |name: &str| name.trim().chars().take(200).collect::<String>().to_lowercase();
    let distances =
        names.into_iter().map(|name| (strsim::damerau_levenshtein(&shortened(name), &shortened(wrong)), name));
    distances.min().filter(|(distance, _)| *distance <= 1 + wrong.len() / 3).map(|(_, name)| name)
}

/// The end of a message about a wrong name.
pub fn suggestion<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wrong, names).map(|name| format!("; the nearest is {name}")).unwrap_or_default()
}

fn parse(line: &'static str) -> Constant {
    let mut words = line.split(' ');
    let (name, number) = words.next().zip(words.next()).expect("a constant has a name and a value");
    let value = match (number.strip_prefix("0x"), number.strip_prefix("1<<")) {
        (Some(digits), _) => i64::from_str_radix(digits, 16),
        (_, Some(bit)) => bit.parse().map(|bit: u32| 1 << bit),
        _ => number.parse(),
    };
    let ty = words.next().map(|ty| parse_type(ty, &[]).unwrap_or_else(|error| panic!("{line}: {error}")));
    Constant { name, value: value.unwrap_or_else(|error| panic!("{line}: {error}")), ty }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Element, Shape, rows};

    #[test]
    fn every_group_that_a_type_names_exists() {
        let of_params = rows().iter().flat_map(|row| &row.function.params).map(|param| param.ty);
        let of_constants = GROUPS.keys().flat_map(|name| group(name)).filter_map(|constant| constant.ty);
        for ty in of_params.chain(of_constants) {
            match (ty.element, ty.shape) {
                (_, Shape::Properties("")) => {}
                (Element::Enum(name) | Element::Enum64(name) | Element::Flags(name), _)
                | (_, Shape::Properties(name)) => assert!(!group(name).is_empty(), "{name}"),
                _ => {}
            }
        }
    }

    #[test]
    fn statuses_have_their_names() {
        assert_eq!(status_name(-54), Some("CL_INVALID_WORK_GROUP_SIZE"));
        assert_eq!(status_name(-1001), Some("CL_PLATFORM_NOT_FOUND_KHR"));
        assert_eq!(status_name(-1107), Some("CL_PIPE_EMPTY_INTEL"));
        assert_eq!(status_name(-25), None);
        assert!((-72..=-30).chain(-19..=0).all(|status| status_name(status).is_some()));
    }
}
