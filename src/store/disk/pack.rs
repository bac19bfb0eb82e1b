//! The pack file: an immutable file of compressed sections, each of which can be read and checked alone.
//!
//! Segments and chunks are both stored as packs. The layout is: the sections, a table of them, the table's length and
//! CRC-32, and eight magic bytes.

use std::{
    cell::RefCell,
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use bincode::{Decode, Encode};

use super::{Durability, write_atomically};
use crate::store::{
    Result, StoreError,
    error::AtPath,
    format::{decode, encode},
};

const MAGIC: [u8; 8] = *b"fairlog\x01";
const FOOTER_BYTES: u64 = 16;
const COMPRESSION_LEVEL: i32 = 3;

thread_local! {
    /// A decompressor to reuse, because making one costs more than unpacking a small section.
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// A pack's table of contents.
#[derive(Encode, Decode)]
struct SectionTable<M> {
    metadata: M,
    sections: Vec<SectionLocation>,
}

#[derive(Encode, Decode)]
struct SectionLocation {
    start: u64,
    compressed_bytes: u64,
    raw_bytes: u64,
    /// The checksum of the compressed bytes.
    crc: u32,
}

/// An open pack file, whose writer described it with metadata of the type `M`.
pub struct Pack<M> {
    path: PathBuf,
    file: File,
    table: SectionTable<M>,
}

/// Writes a pack whole or not at all, and returns the size of its file.
pub fn write<M: Encode>(
    path: &Path,
    metadata: M,
    sections: impl Iterator<Item = Vec<u8>>,
    durability: Durability,
) -> Result<u64> {
    write_atomically(path, durability, |file, _| {
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        let mut table = SectionTable { metadata, sections: Vec::new() };
        let mut offset = 0;
        for raw in sections {
            let compressed = compressor.compress(&raw)?;
            table.sections.push(SectionLocation {
                start: offset,
                compressed_bytes: compressed.len() as u64,
                raw_bytes: raw.len() as u64,
                crc: crc32fast::hash(&compressed),
            });
            file.write_all(&compressed)?;
            offset += compressed.len() as u64;
        }
        let table = encode(&table);
        let length = (table.len() as u32).to_le_bytes();
        let crc = crc32fast::hash(&table).to_le_bytes();
        file.write_all(&[&table[..], &length, &crc, &MAGIC].concat())?;
        Ok(offset + table.len() as u64 + FOOTER_BYTES)
    })
}

impl<M: Decode<()>> Pack<M> {
    /// Opens a pack and reads its table. The sections are checked only when they are read.
    pub fn open(path: &Path) -> Result<Self> {
        let cut_short = || StoreError::damaged(path, "it is cut short, or its end is overwritten");
        let file = File::open(path).at(path)?;
        let table_end = file.metadata().at(path)?.len().checked_sub(FOOTER_BYTES).ok_or_else(cut_short)?;

        let mut footer = [[0; 4]; 4];
        file.read_exact_at(footer.as_flattened_mut(), table_end).at(path)?;
        let [length, crc, magic @ ..] = footer;
        if magic.as_flattened() != MAGIC {
            return Err(cut_short());
        }

        let length = u64::from(u32::from_le_bytes(length));
        let table_start = table_end.checked_sub(length).ok_or_else(cut_short)?;
        let table = read_checked(&file, path, table_start, length, u32::from_le_bytes(crc))?;
        Ok(Self { path: path.into(), file, table: decode(&table).at(path)? })
    }

    /// The metadata that the pack was written with.
    pub fn metadata(&self) -> &M {
        &self.table.metadata
    }

    /// The path of the pack's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many sections the pack has.
    pub fn section_count(&self) -> usize {
        self.table.sections.len()
    }

    /// Reads, checks and decompresses one section.
    pub fn section(&self, index: usize) -> Result<Vec<u8>> {
        let Some(section) = self.table.sections.get(index) else {
            return Err(StoreError::damaged(&self.path, "it lacks a section"));
        };
        let compressed = read_checked(&self.file, &self.path, section.start, section.compressed_bytes, section.crc)?;
        DECOMPRESSOR
            .with_borrow_mut(|decompressor| decompressor.decompress(&compressed, section.raw_bytes as usize))
            .at(&self.path)
    }
}

fn read_checked(file: &File, path: &Path, start: u64, length: u64, crc: u32) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, start).at(path)?;
    if crc32fast::hash(&bytes) != crc {
        return Err(StoreError::damaged(path, format!("the {length} bytes from byte {start} fail their checksum")));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn sections() -> [Vec<u8>; 3] {
        [b"first".to_vec(), Vec::new(), vec![7; 10_000]]
    }

    fn written_pack() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pack");
        let size = write(&path, 42_u32, sections().into_iter(), Durability::Unsynced).unwrap();
        assert_eq!(size, path.metadata().unwrap().len());
        (folder, path)
    }

    #[test]
    fn a_pack_gives_back_its_metadata_and_each_section() {
        let (_folder, path) = written_pack();
        let pack = Pack::<u32>::open(&path).unwrap();
        assert_eq!(*pack.metadata(), 42);
        let read: Vec<_> = (0..pack.section_count()).map(|index| pack.section(index).unwrap()).collect();
        assert_eq!(read, sections());
        assert!(pack.section(3).is_err());
    }

    #[test]
    fn damage_to_one_section_leaves_the_others_readable() {
        let (_folder, path) = written_pack();
        let mut bytes = fs::read(&path).unwrap();
        bytes[0] ^= 1;
        fs::write(&path, bytes).unwrap();
        let pack = Pack::<u32>::open(&path).unwrap();
        assert!(matches!(pack.section(0), Err(StoreError::Damaged { .. })));
        assert_eq!(pack.section(2).unwrap(), sections()[2]);
    }

    #[test]
    fn a_pack_that_is_cut_short_anywhere_does_not_open() {
        let (_folder, path) = written_pack();
        let bytes = fs::read(&path).unwrap();
        for length in 0..bytes.len() {
            fs::write(&path, &bytes[..length]).unwrap();
            assert!(matches!(Pack::<u32>::open(&path), Err(StoreError::Damaged { .. })), "cut to {length} bytes");
        }
    }
}
