//! Named arrays of numbers: what a model is saved as, before the model file wraps it.

use std::collections::BTreeMap;

use super::{Error, Result};

/// One array of an [`Archive`].
#[derive(Clone, Debug, PartialEq)]
pub enum Array {
    /// 32-bit floats.
    F32(Vec<f32>),
    /// 64-bit floats.
    F64(Vec<f64>),
    /// 32-bit unsigned integers.
    U32(Vec<u32>),
    /// 64-bit unsigned integers.
    U64(Vec<u64>),
}

/// A number type that an [`Archive`] holds.
pub trait Element: Sized {
    /// Wraps values of this type.
    fn wrap(values: Vec<Self>) -> Array;
    /// The values, if they are of this type.
    fn unwrap(array: Array) -> Option<Vec<Self>>;
}

macro_rules! element {
    ($($number:ty => $variant:ident),*) => {$(
        impl Element for $number {
            fn wrap(values: Vec<Self>) -> Array {
                Array::$variant(values)
            }

            fn unwrap(array: Array) -> Option<Vec<Self>> {
                match array {
                    Array::$variant(values) => Some(values),
                    _ => None,
                }
            }
        }
    )*};
}

element!(f32 => F32, f64 => F64, u32 => U32, u64 => U64);

/// Arrays by name. An ensemble keeps its members apart by prefixing their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Archive {
    /// The arrays, in name order.
    pub arrays: BTreeMap<String, Array>,
}

impl Archive {
    /// Stores an array.
    pub fn put<T: Element>(&mut self, name: &str, values: Vec<T>) {
        self.arrays.insert(name.into(), T::wrap(values));
    }

    /// Stores whatever `save` does, with `name` and a dot before each array's own name.
    pub fn put_part(&mut self, name: &str, save: impl FnOnce(&mut Self)) {
        let mut part = Self::default();
        save(&mut part);
        self.arrays.extend(part.arrays.into_iter().map(|(own, it)| (format!("{name}.{own}"), it)));
    }

    /// Moves out what [`Archive::put_part`] stored.
    pub fn take_part(&mut self, name: &str) -> Self {
        // A slash is the character after a dot.
        let part = self.arrays.extract_if(format!("{name}.")..format!("{name}/"), |_, _| true);
        Self { arrays: part.map(|(full, it)| (full[name.len() + 1..].into(), it)).collect() }
    }

    /// Whether there is an array of this name.
    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name)
    }

    /// Moves an array out, provided that it is `sound`: a file can hold anything.
    pub fn take<T: Element>(
        &mut self,
        name: &str,
        sound: impl FnOnce(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let values = self.arrays.remove(name).and_then(T::unwrap);
        (values.filter(|values| sound(values)))
            .ok_or_else(|| Error::input(format!("the array `{name}` is missing or damaged")))
    }
}
