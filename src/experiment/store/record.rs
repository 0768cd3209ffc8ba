//! The bytes of one stored value: arrays, each after its length, of which the first is JSON.

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that the store can hold.
pub trait Record: Sized {
    fn write(&self, to: &mut Writer<'_>);
    fn read(from: &mut Reader<'_>) -> Option<Self>;

    /// Whether it stands only until the same work succeeds.
    fn is_provisional(&self) -> bool {
        false
    }
}

/// A value that is stored as JSON alone.
pub struct Json<T>(pub T);

impl<T: Serialize + DeserializeOwned> Record for Json<T> {
    fn write(&self, to: &mut Writer<'_>) {
        to.json(&self.0);
    }

    fn read(from: &mut Reader<'_>) -> Option<Self> {
        from.json().map(Self)
    }
}

pub struct Writer<'a>(pub(super) &'a mut Vec<u8>);

impl Writer<'_> {
    pub fn json(&mut self, value: &impl Serialize) {
        self.array(&serde_json::to_vec(value).expect("a record is JSON"));
    }

    pub fn array<T: Pod>(&mut self, values: &[T]) {
        self.0.extend((size_of_val(values) as u64).to_le_bytes());
        self.0.extend_from_slice(bytemuck::cast_slice(values));
    }
}

pub struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub fn json<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_slice(self.bytes()?).ok()
    }

    pub fn array<T: Pod>(&mut self) -> Option<Vec<T>> {
        self.bytes().map(bytemuck::pod_collect_to_vec)
    }

    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u64::from_le_bytes(self.fixed()?);
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    pub(super) fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
