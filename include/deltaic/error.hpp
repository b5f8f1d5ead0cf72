#pragma once

#include <stdexcept>

#define DELTAIC_API __attribute__((visibility("default")))

namespace deltaic {

/// The base of every error that Deltaic raises. The message names the object, the cause and what to do.
class DELTAIC_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A statement that does not parse or bind, or an expression that fails on a row.
class DELTAIC_API QueryError : public Error {
 public:
  using Error::Error;
};

/// A write that breaks a key or another constraint, or a change that would break a reader.
class DELTAIC_API ConflictError : public Error {
 public:
  using Error::Error;
};

/// A file, or rows handed in, that cannot be read as they are.
class DELTAIC_API InputError : public Error {
 public:
  using Error::Error;
};

/// A store that cannot be opened or written: not a store, held by another writer, damaged, or out of space.
class DELTAIC_API StoreError : public Error {
 public:
  using Error::Error;
};

/// Work that `Store::interrupt` stopped. Nothing of it was committed.
class DELTAIC_API Interrupted : public Error {
 public:
  using Error::Error;
};

}  // namespace deltaic
