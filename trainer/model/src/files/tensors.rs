//! Safetensors files, read and written one tensor at a time; and what `torch.save` writes, read likewise.
//!
//! Nothing is mapped: the pages of a mapping would stay resident beside the f32 copies made from them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::pickle::PthTensors;
use candle_core::{DType, Device, Tensor, WithDType};
use half::{bf16, f16};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError};

use crate::{Error, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The tensors of one or more weight files. Only their headers have been read.
#[derive(Debug, Clone)]
pub struct TensorFiles {
    /// What to blame for a missing tensor: the one file, or the folder of the shards.
    place: PathBuf,
    entries: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone)]
struct Entry {
    path: PathBuf,
    shape: Vec<usize>,
    stored: Stored,
}

#[derive(Debug, Clone)]
enum Stored {
    Safetensors { offset: u64, dtype: Dtype },
    Pickled(Pickle),
}

/// A `.bin` file. Its pickle is parsed as data, and nothing in it is run.
#[derive(Clone)]
struct Pickle(Arc<PthTensors>);

impl fmt::Debug for Pickle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pickle").finish_non_exhaustive()
    }
}

impl TensorFiles {
    /// Reads the headers, and checks that each file is whole and that no name occurs twice.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for path in paths {
            for (name, entry) in list(path)? {
                if let Some(earlier) = entries.insert(name.clone(), entry) {
                    let cause = format!("the tensor `{name}` is also in {}", earlier.path.display());
                    return Err(Error::malformed(path, cause));
                }
            }
        }
        let place = match paths {
            [] => return Err(Error::Invalid("no weight files were given".to_owned())),
            [single] => single,
            [first, ..] => first.parent().unwrap_or(first),
        };
        Ok(Self { place: place.to_owned(), entries })
    }

    /// Every tensor's name, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The shape of a tensor, if there is one of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.entries.get(name).map(|entry| entry.shape.as_slice())
    }

    /// Reads a tensor that must have `shape`, as f32 in contiguous CPU memory of its own.
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let missing = || Error::malformed(&self.place, format!("the tensor `{name}` is missing"));
        let entry = self.entries.get(name).ok_or_else(missing)?;
        if entry.shape != shape {
            let cause =
                format!("the tensor `{name}` has shape {:?}, but the model needs {shape:?}", entry.shape);
            return Err(Error::malformed(&entry.path, cause));
        }
        let unsupported = |dtype: &dyn fmt::Debug| {
            Error::unsupported(&entry.path, format!("the type {dtype:?} of the tensor `{name}`"))
        };
        match entry.stored {
            Stored::Safetensors { offset, dtype: Dtype::F32 } => entry.read::<f32>(offset),
            Stored::Safetensors { offset, dtype: Dtype::F16 } => entry.read::<f16>(offset),
            Stored::Safetensors { offset, dtype: Dtype::BF16 } => entry.read::<bf16>(offset),
            Stored::Safetensors { dtype, .. } => Err(unsupported(&dtype)),
            Stored::Pickled(Pickle(ref file)) => {
                let damaged = |cause| Error::malformed(&entry.path, format!("the tensor `{name}`: {cause}"));
                match file.get(name).map_err(damaged)?.ok_or_else(missing)? {
                    tensor if tensor.dtype().is_float() => Ok(tensor.to_dtype(DType::F32)?.contiguous()?),
                    tensor => Err(unsupported(&tensor.dtype())),
                }
            }
        }
    }

    /// The one file, or the folder of the shards.
    pub fn place(&self) -> &Path {
        &self.place
    }

    pub(super) fn without_prefix(self, prefix: &str) -> Self {
        let rename = |(name, entry): (String, Entry)| (name.trim_start_matches(prefix).to_owned(), entry);
        Self { place: self.place, entries: self.entries.into_iter().map(rename).collect() }
    }
}

impl Entry {
    fn read<T: WithDType + bytemuck::Pod>(&self, offset: u64) -> Result<Tensor> {
        let mut values = vec![<T as bytemuck::Zeroable>::zeroed(); self.shape.iter().product()];
        let io = Error::io(&self.path);
        let mut file = File::open(&self.path).map_err(&io)?;
        file.seek(SeekFrom::Start(offset)).map_err(&io)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(&io)?;
        Ok(Tensor::from_vec(values, self.shape.as_slice(), &Device::Cpu)?.to_dtype(DType::F32)?)
    }
}

fn list(path: &Path) -> Result<Vec<(String, Entry)>> {
    let entry = |shape: &[usize], stored| Entry { path: path.to_owned(), shape: shape.to_vec(), stored };
    if path.extension().is_some_and(|extension| extension == "bin") {
        let damaged =
            |cause| Error::malformed(path, format!("this is not a whole file from torch.save: {cause}"));
        let file = Pickle(Arc::new(PthTensors::new(path, None).map_err(damaged)?));
        let tensors = file.0.tensor_infos().iter();
        return Ok(tensors
            .map(|(name, info)| (name.clone(), entry(info.layout.dims(), Stored::Pickled(file.clone()))))
            .collect());
    }
    let (data_start, header) = read_header(path)?;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let offset = data_start + info.data_offsets.0 as u64;
        (name, entry(&info.shape, Stored::Safetensors { offset, dtype: info.dtype }))
    });
    Ok(tensors.collect())
}

/// Where the data starts, and the header.
fn read_header(path: &Path) -> Result<(u64, Metadata)> {
    let io = Error::io(path);
    let mut file = File::open(path).map_err(&io)?;
    let size = file.metadata().map_err(&io)?.len();
    let require = |needed: u64| {
        let cause = format!("the file is cut short: it has {size} bytes, and needs {needed}");
        if size < needed { Err(Error::malformed(path, cause)) } else { Ok(()) }
    };

    let mut prefix = [0; 8];
    require(8)?;
    file.read_exact(&mut prefix).map_err(&io)?;
    if &prefix == b"version " {
        return Err(Error::malformed(path, "this is a Git LFS pointer, not the weights; run `git lfs pull`"));
    }
    let header_bytes = u64::from_le_bytes(prefix);
    if header_bytes > MAX_HEADER_BYTES {
        return Err(Error::malformed(path, "this is not a safetensors file"));
    }
    let data_start = 8 + header_bytes;
    require(data_start)?;
    let mut header = vec![0; header_bytes as usize];
    file.read_exact(&mut header).map_err(&io)?;
    let header: Metadata = serde_json::from_slice(&header)
        .map_err(|cause| Error::malformed(path, format!("the safetensors header is damaged: {cause}")))?;
    require(data_start.saturating_add(header.data_len() as u64))?;
    Ok((data_start, header))
}

/// Writes a safetensors file. The same tensors give the same bytes, in whatever order they come.
pub fn write_tensors(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let io = Error::io(path);
    // safetensors renames a private temporary file into place; a new file shows what the umask allows.
    let reserved = File::options().append(true).create(true).open(path);
    let permissions = reserved.and_then(|file| file.metadata()).map_err(&io)?.permissions();
    let format = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let named = tensors.iter().map(|(name, tensor)| (name, tensor));
    safetensors::serialize_to_file(named, Some(format), path).map_err(|cause| match cause {
        SafeTensorError::IoError(cause) => io(cause),
        other => Error::malformed(path, other),
    })?;
    fs::set_permissions(path, permissions).map_err(&io)
}
