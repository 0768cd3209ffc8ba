use super::*;
use crate::experiment::fit::Failure;

fn number(store: &Store, key: u32) -> Option<u32> {
    store.get(Key::of(key)).unwrap().map(|Json(number)| number)
}

#[test]
fn a_log_cut_or_damaged_anywhere_yields_only_whole_frames() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    for first in [0, 2] {
        let mut frame = Frame::new();
        (first..first + 2).for_each(|key| frame.add(Key::of(key), &Json(key + 10_u32)));
        store.append(frame).unwrap();
    }
    let (_, path) = logs(folder.path()).unwrap().remove(0);
    let whole = fs::read(&path).unwrap();
    let found = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let store = Store::open(folder.path()).unwrap();
        (0..4).filter_map(|key| number(&store, key)).collect::<Vec<_>>()
    };
    assert_eq!(found(&whole), [10, 11, 12, 13]);
    for at in 0..whole.len() {
        let is_in_second = at >= whole.len() / 2;
        assert_eq!(found(&whole[..at]), if is_in_second { &[10, 11][..] } else { &[] });
        let mut damaged = whole.clone();
        damaged[at] ^= 0x40;
        let found = found(&damaged);
        assert!(if is_in_second {
            found == [10, 11]
        } else {
            found.is_empty() || found == [12, 13]
        });
    }
}

#[test]
fn writers_need_no_locks_and_a_failure_never_hides_a_success() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Store::open(folder.path()).unwrap());
    let failure = Err::<Json<u32>, _>(Failure::from(Error::failed("no")));
    for key in 0..20 {
        let (succeeds, fails) = if key % 2 == 0 { (&first, &second) } else { (&second, &first) };
        succeeds.put(Key::of(key), &Ok::<_, Failure>(Json(key))).unwrap();
        fails.put(Key::of(key), &failure).unwrap();
        assert!(!fails.has(Key::of(key)));
    }
    let merged = Store::open(folder.path()).unwrap();
    assert!((0..20).all(|key| merged.has(Key::of(key))));
}
