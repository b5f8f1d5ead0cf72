#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/projection.hpp"
#include "store/rows/post.hpp"

namespace deltaic::operators {
namespace {

using Way = plan::Exchange::Way;

std::vector<std::size_t> column_places(const Columns& wanted, const Columns& among) {
  std::vector<std::size_t> places;
  for (const ColumnId column : wanted) places.push_back(plan::position_of(among, column));
  return places;
}

/// The lower side of a cut.
///
/// Rule:  send each row of the input's change to the members that need it.
/// State: none.
/// Cost:  encoding the change, which is held in memory until the round ends.
class Sender final : public Operator {
 public:
  Sender(const plan::Exchange& exchange, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        number_(exchange.number),
        to_(exchange.way == Way::kByKey    ? store::Router::To::kOwnerOfKey
            : exchange.way == Way::kToHead ? store::Router::To::kHead
                                           : store::Router::To::kAllShards),
        given_(node.inputs[0]->columns),
        sent_(column_places(node.columns, given_)),
        key_(column_places(exchange.key, given_)) {
    if (exchange.nets) netted_.emplace(Layout::spread(compiler.plan(), given_));
  }

  void run(Step& step, const Consumer& /*out*/) const override {
    PerWorker<store::Router> routers;
    const Consumer send = [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      routers.get(worker, *step.post, step.first_channel + number_, to_, sent_, key_).add(batch);
    };
    netted_ ? emit_all(collect(step, *input_, *netted_), *netted_, given_, send) : input_->run(step, send);
    routers.for_each([](Worker, store::Router& router) { router.flush(); });
  }

 private:
  OperatorPtr input_;
  std::size_t number_;
  store::Router::To to_;
  Columns given_;
  std::vector<std::size_t> sent_;
  std::vector<std::size_t> key_;
  std::optional<Layout> netted_;
};

/// The upper side.
///
/// Rule:  give what the senders have sent in an earlier round of this step.
/// State: none.
/// Cost:  decoding that.
class Receiver final : public Operator {
 public:
  Receiver(std::size_t number, Types types) : number_(number), types_(std::move(types)) {}

  void run(Step& step, const Consumer& out) const override {
    store::read_letters(step.post->take(step.first_channel + number_), types_, out);
  }

 private:
  std::size_t number_;
  Types types_;
};

/// Splits rows that every shard has, without sending any.
///
/// Rule:  give the rows whose key belongs to this shard.
/// State: none.
/// Cost:  hashing the change.
class OwnShare final : public Operator {
 public:
  OwnShare(const plan::Exchange& exchange, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        key_(column_places(exchange.key, node.inputs[0]->columns)),
        outputs_(node.inputs[0]->columns, node.columns) {}

  void run(Step& step, const Consumer& out) const override {
    const Consumer narrowed = outputs_.before(out);
    PerWorker<store::KeyHashes> all_hashes;
    input_->run(step, [&](Worker worker, const Batch& batch) {
      store::KeyHashes& hashes = all_hashes.get(worker);
      store::hash_key(batch.rows, key_, hashes);
      const auto is_own = [&](std::size_t row) {
        return step.post->shard_for(hashes.hashes()[row]) == step.post->own();
      };
      send_rows_if(worker, batch, is_own, narrowed);
    });
  }

 private:
  OperatorPtr input_;
  std::vector<std::size_t> key_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Exchange& exchange, plan::Node& node, Compiler& compiler) {
  if (exchange.way == Way::kOwnShare) return std::make_shared<OwnShare>(exchange, node, compiler);
  return std::make_shared<Receiver>(exchange.number, compiler.plan().types(node.columns));
}

OperatorPtr make_sender(plan::Node& node, Compiler& compiler) {
  return std::make_shared<Sender>(*node.as<plan::Exchange>(), node, compiler);
}

}  // namespace deltaic::operators
