#include <gtest/gtest.h>

#include "database/script.hpp"

namespace deltaic::database {
namespace {

namespace fs = std::filesystem;

/// The local file system, in which writes or syncs can be made to fail.
class FailingFiles final : public FileSystem {
 public:
  std::atomic<bool> is_full = false;
  std::atomic<bool> fails_to_sync = false;

  std::unique_ptr<WritableFile> create(const fs::path& file) override {
    if (is_full) throw StoreError(file.string() + ": no space left");
    return local().create(file);
  }
  void sync_file(const fs::path& file) override {
    if (fails_to_sync) throw StoreError(file.string() + ": cannot sync");
    local().sync_file(file);
  }
  std::unique_ptr<MappedFile> map(const fs::path& file) override { return local().map(file); }
  void remove(const fs::path& file) override { local().remove(file); }
  void rename(const fs::path& from, const fs::path& to) override { local().rename(from, to); }
  void sync_path(const fs::path& folder) override { local().sync_path(folder); }
  void write_again(const fs::path& file) override { local().write_again(file); }
  void create_folder(const fs::path& folder) override { local().create_folder(folder); }
  void make_private(const fs::path& folder) override { local().make_private(folder); }
  void sync_folder(const fs::path& folder) override { local().sync_folder(folder); }
  std::vector<std::string> list(const fs::path& folder) override { return local().list(folder); }
};

class Failure : public testing::Test {
 protected:
  void SetUp() override {
    reopen();
    run("CREATE TABLE t (k BIGINT PRIMARY KEY); INSERT INTO t VALUES (-1)");
  }
  void reopen() {
    connection_.reset();
    connection_.emplace(std::make_shared<Database>(folder_.folder(), files_), OpenOptions());
  }
  Result run(const std::string& text) { return run_script(*connection_, text, {}); }
  Value rows() { return run("SELECT count(*) FROM t").fetchall()[0][0]; }
  FailingFiles& files() { return files_; }

 private:
  store::ScratchFolder folder_;
  FailingFiles files_;
  std::optional<Connection> connection_;
};

TEST_F(Failure, WritingGoesOnOnceAFullDiskHasRoom) {
  files().is_full = true;
  EXPECT_THROW(run("INSERT INTO t FROM range(600000)"), StoreError);
  files().is_full = false;
  run("INSERT INTO t FROM range(9999); CALL verify()");
  EXPECT_EQ(rows(), Value(std::int64_t{10000}));
}

TEST_F(Failure, AFailedSyncStopsWritingUntilTheStoreIsOpenedAgain) {
  files().fails_to_sync = true;
  EXPECT_THROW(run("INSERT INTO t FROM range(9999)"), StoreError);
  files().fails_to_sync = false;
  EXPECT_THROW(run("INSERT INTO t VALUES (1)"), StoreError);
  EXPECT_EQ(rows(), Value(std::int64_t{1}));
  reopen();
  run("INSERT INTO t VALUES (1)");
  EXPECT_EQ(rows(), Value(std::int64_t{2}));
}

TEST(StoreTransaction, CommitsAllOrNothing) {
  Store store = Store::temporary();
  const auto write = [&] {
    store.append_table("t", store.sql("SELECT 1 AS k").arrow());
    store.write_table("u", store.sql("FROM t").arrow());
  };
  const auto write_and_fail = [&] {
    write();
    throw std::logic_error("stop");
  };
  EXPECT_THROW(store.transaction(write_and_fail), std::logic_error);
  EXPECT_EQ(store.version(), 0);
  store.transaction(write);
  EXPECT_EQ(store.version(), 1);
  EXPECT_EQ(store.read_table("u").row_count(), 1);
}

}  // namespace
}  // namespace deltaic::database
