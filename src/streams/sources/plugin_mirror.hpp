#pragma once

#include "connectors/plugins/plugin_input.hpp"
#include "streams/host/host.hpp"

namespace deltaic::streams {

/// Keeps a source equal to the table of a registered connector, whose rows may change in any way.
class PluginMirror {
 public:
  /// The settings must outlive it.
  PluginMirror(Host& host, store::ObjectId source, const connectors::SourceSettings& settings)
      : host_(host), source_(source), settings_(settings) {}

  /// Applies a round's worth of whole changes, moves `position`, and returns whether that is the end. With
  /// `looks` it first finds the present end. If it throws, the caller rolls back.
  bool pull(store::Transaction& transaction, std::string& position, bool looks, RefreshReport& report);

  connectors::Input::Backlog backlog() const {
    return input_ ? input_->backlog() : connectors::Input::Backlog{};
  }

 private:
  bool apply_changes(store::Transaction& transaction, std::string& position, bool looks,
                     RefreshReport& report);
  /// Gives the source the columns that a change needs.
  void take_columns(store::Transaction& transaction, const connectors::PluginInput::Head& head) const;
  void write_change(store::Transaction& transaction, const connectors::PluginInput::Head& head,
                    RefreshReport& report);

  Host& host_;
  store::ObjectId source_;
  const connectors::SourceSettings& settings_;
  std::optional<connectors::PluginInput> input_;
};

}  // namespace deltaic::streams
