//! Finding components by name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::{Descriptor, Kind};

/// What [`register!`](crate::register) submits.
pub struct Registration(pub fn() -> Descriptor);

inventory::collect!(Registration);

/// Makes a [`Component`](crate::Component) known to every [`Registry::linked`] in this program:
/// `register!(verifier: MyVerifier)`, or `scorer:`, `coherence:` or `centering:`.
///
/// A crate that the program never names is not linked, so it needs `use that_crate as _;`.
#[macro_export]
macro_rules! register {
    ($kind:ident: $component:ty) => {
        $crate::inventory::submit!($crate::Registration($crate::Descriptor::$kind::<$component>));
    };
}

/// Two components of one kind with the same name.
#[derive(Debug, thiserror::Error)]
#[error("the {kind} `{name}` is defined twice: by {first} and by {second}")]
pub struct DuplicateName {
    kind: Kind,
    name: String,
    first: String,
    second: String,
}

/// The components that a config may name.
#[derive(Clone, Default)]
pub struct Registry {
    components: BTreeMap<(Kind, String), Descriptor>,
}

impl Registry {
    /// Every component that is registered in this program.
    pub fn linked() -> Result<Self, DuplicateName> {
        let mut registry = Self::default();
        for Registration(describe) in inventory::iter::<Registration> {
            registry.add(describe())?;
        }
        Ok(registry)
    }

    /// Adds a component, such as one from a dynamic library.
    pub fn add(&mut self, component: Descriptor) -> Result<(), DuplicateName> {
        match self.components.entry((component.kind, component.name.clone())) {
            Entry::Vacant(entry) => {
                entry.insert(component);
                Ok(())
            }
            Entry::Occupied(entry) => Err(DuplicateName {
                kind: component.kind,
                name: component.name,
                first: entry.get().origin.clone(),
                second: component.origin,
            }),
        }
    }

    /// The component of this kind and name.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Descriptor> {
        self.components.get(&(kind, name.to_owned()))
    }

    /// Every component, by kind and then by name.
    pub fn iter(&self) -> impl Iterator<Item = &Descriptor> {
        self.components.values()
    }
}

/// The tail of an "unknown name" message: the nearest of `known` if one is near, and otherwise all of them.
pub fn did_you_mean(name: &str, known: &[&str]) -> String {
    let likeness = |candidate: &str| strsim::jaro_winkler(&name.to_lowercase(), candidate);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "; there are none".into(),
        Some(nearest) if likeness(nearest) > 0.8 => format!("; did you mean `{nearest}`?"),
        Some(_) => format!("; expected one of `{}`", known.join("`, `")),
    }
}
