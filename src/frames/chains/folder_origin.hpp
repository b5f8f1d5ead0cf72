// A local folder goes by the address at which the store first saw it: its origin. That is in the names of its
// listings and in the keys of stored results, which therefore outlive a move of the project.
//
// A note lists the folders, as a record (see store/files/record.hpp): for each its origin, its stored form
// (see store/catalog/project.hpp), and the list of the absolute paths that it has had, with the latest last.
#pragma once

#include "frames/chains/address.hpp"
#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

/// `address` with the origin of its folder. Adds to `run.former_folders` if the dataset was saved elsewhere.
Address at_origin(ChainRun& run, const Address& address);

/// The table of all the records that the source table of this name ever had.
store::Name kept_name(const Workspace& workspace, const store::Name& source);

}  // namespace deltaic::frames::chains
