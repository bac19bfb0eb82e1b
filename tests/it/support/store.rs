//! A store's files, to save, harm and put back.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    fs::read_dir(dir).unwrap().flat_map(|item| read(item.unwrap().path())).collect()
}

pub fn restore(dir: &Path, saved: &BTreeMap<PathBuf, Vec<u8>>) {
    contents(dir).keys().for_each(|path| fs::remove_file(path).unwrap());
    saved.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

pub fn copy_folder(from: &Path, to: &Path) {
    for (path, bytes) in contents(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::write(copy, bytes)).unwrap();
    }
}

pub fn flip(path: &Path, place: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let place = place(bytes.len());
    bytes[place] ^= 0x40;
    fs::write(path, bytes).unwrap();
}
