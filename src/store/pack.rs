//! An immutable file of compressed sections, each of which can be read and checked alone.
//!
//! The layout is: the sections, a table, the table's length and CRC-32, and eight magic bytes.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use bincode::{Decode, Encode};

use super::{
    Result, StoreError,
    error::At,
    format::{decode, encode},
};

const MAGIC: [u8; 8] = *b"fairlog\x01";
const FOOTER_BYTES: u64 = 16;
const COMPRESSION_LEVEL: i32 = 3;

thread_local! {
    /// Making one costs more than unpacking a small section.
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

#[derive(Encode, Decode)]
struct Table<M> {
    meta: M,
    sections: Vec<Section>,
}

#[derive(Encode, Decode)]
struct Section {
    start: u64,
    packed_bytes: u64,
    raw_bytes: u64,
    crc: u32,
}

pub(super) struct Pack<M> {
    path: PathBuf,
    file: File,
    table: Table<M>,
}

/// Writes the file whole or not at all, and returns its size. Only a `durable` one survives a power cut.
pub(super) fn write<M: Encode>(
    path: &Path,
    meta: M,
    sections: impl Iterator<Item = Vec<u8>>,
    durable: bool,
) -> Result<u64> {
    write_whole(path, durable, |file, _| {
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        let (mut table, mut start) = (Table { meta, sections: Vec::new() }, 0);
        for raw in sections {
            let packed = compressor.compress(&raw)?;
            let (packed_bytes, raw_bytes) = (packed.len() as u64, raw.len() as u64);
            table.sections.push(Section { start, packed_bytes, raw_bytes, crc: crc32fast::hash(&packed) });
            file.write_all(&packed)?;
            start += packed_bytes;
        }
        let table = encode(&table);
        file.write_all(
            &[&table[..], &(table.len() as u32).to_le_bytes(), &crc32fast::hash(&table).to_le_bytes(), &MAGIC].concat(),
        )?;
        Ok(start + table.len() as u64 + FOOTER_BYTES)
    })
}

/// Writes any file whole or not at all. `fill` is also told where the draft is.
pub fn write_whole<T>(
    path: &Path,
    durable: bool,
    fill: impl FnOnce(&mut dyn Write, &Path) -> io::Result<T>,
) -> Result<T> {
    let draft = path.with_added_extension("draft");
    let write = || -> io::Result<T> {
        let mut file = BufWriter::new(File::create(&draft)?);
        let (value, file) = (fill(&mut file, &draft)?, file.into_inner()?);
        if durable {
            file.sync_all()?;
        }
        fs::rename(&draft, path).map(|()| value)
    };
    let value = write().inspect_err(|_| drop(fs::remove_file(&draft))).at(path)?;
    if durable {
        sync(std::path::absolute(path).at(path)?.parent().unwrap_or(path))?;
    }
    Ok(value)
}

/// A file, or the names in a folder.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

impl<M: Decode<()>> Pack<M> {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path)?;
        let cut_short = || StoreError::damaged(path, "it is cut short, or its end is overwritten");
        let table_end = file.metadata().at(path)?.len().checked_sub(FOOTER_BYTES).ok_or_else(cut_short)?;
        let mut footer = [[0; 4]; 4];
        file.read_exact_at(footer.as_flattened_mut(), table_end).at(path)?;
        let (length, crc) = (u64::from(u32::from_le_bytes(footer[0])), u32::from_le_bytes(footer[1]));
        let start =
            table_end.checked_sub(length).filter(|_| footer[2..].as_flattened() == MAGIC).ok_or_else(cut_short)?;
        let table = decode(&read_checked(&file, path, start, length, crc)?).at(path)?;
        Ok(Self { path: path.into(), file, table })
    }

    pub fn meta(&self) -> &M {
        &self.table.meta
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn sections(&self) -> usize {
        self.table.sections.len()
    }

    pub fn section(&self, index: usize) -> Result<Vec<u8>> {
        let section =
            self.table.sections.get(index).ok_or_else(|| StoreError::damaged(&self.path, "it lacks a section"))?;
        let packed = read_checked(&self.file, &self.path, section.start, section.packed_bytes, section.crc)?;
        DECOMPRESSOR.with_borrow_mut(|it| it.decompress(&packed, section.raw_bytes as usize)).at(&self.path)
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
