#include "projects/order.hpp"

#include "projects/relations.hpp"

namespace deltaic::projects {
namespace {

using Sort = Task::Sort;
using Places = std::vector<std::size_t>;

/// Which task needs which. Tasks go by their places as written.
class TaskGraph {
 public:
  explicit TaskGraph(const std::vector<Task>& tasks)
      : tasks_(tasks), needs_(tasks.size()), is_late_(tasks.size()) {
    for (std::size_t i = 0; i < tasks.size(); ++i) note(i);
    for (std::size_t i = 0; i < tasks.size(); ++i) link_relations(i);
    for (std::size_t i = 0; i < tasks.size(); ++i) link_others(i);
    for (std::size_t i = 0; i < tasks.size(); ++i) link_actions(i);
    for (std::size_t i = 0; i < tasks.size(); ++i) link_filled_models(i);
  }

  const Places& needs(std::size_t task) const { return needs_[task]; }
  /// It reads a table that any step may make.
  bool is_late(std::size_t task) const { return is_late_[task]; }
  const Places& creators(const store::Name& name) const { return places(creators_, key_of(name)); }
  const Places& changers(const store::Name& name) const { return places(changers_, key_of(name)); }

  /// Whether rows of this table can reach those that the task reads.
  bool draws_on(std::size_t task, const store::Name& table) const {
    std::set<std::size_t> seen{task};
    for (Places left{task}; !left.empty();) {
      const std::size_t reader = left.back();
      left.pop_back();
      for (const store::Name& relation : relations_of(reader)) {
        if (relation == table) return true;
        std::ranges::copy_if(changers(relation), std::back_inserter(left),
                             [&](std::size_t next) { return seen.insert(next).second; });
      }
      std::ranges::copy_if(needs_[reader], std::back_inserter(left),
                           [&](std::size_t next) { return seen.insert(next).second; });
    }
    return false;
  }

  /// At any remove, with itself.
  std::set<std::size_t> all_needs(std::size_t task) const {
    std::set<std::size_t> seen{task};
    for (Places left{task}; !left.empty();) {
      const Places& needs = needs_[left.back()];
      left.pop_back();
      std::ranges::copy_if(needs, std::back_inserter(left),
                           [&](std::size_t next) { return seen.insert(next).second; });
    }
    return seen;
  }

 private:
  using Index = std::map<std::string, Places>;

  static std::string key_of(const store::Name& name, store::Category category = store::Category::kTable) {
    return (store::share_names(category, store::Category::kTable) ? "" : store::to_string(category)) +
           duckdb::StringUtil::Lower(name.to_sql());
  }

  static const Places& places(const Index& index, const std::string& key) {
    static const Places kNone;
    const auto found = index.find(key);
    return found == index.end() ? kNone : found->second;
  }

  void note(std::size_t place) {
    const Task& task = tasks_[place];
    if (task.step) steps_.push_back(place);
    if (task.target) changers_[key_of(*task.target)].push_back(place);
    if (task.new_name) changers_[key_of(*task.new_name)].push_back(place);
    if (!task.creation) return;
    Places& creators = creators_[key_of(task.creation->name, task.creation->category)];
    const bool may_repeat =
        task.creation->if_not_exists || task.creation->category == store::Category::kSchema;
    if (!creators.empty() && !may_repeat && tasks_[creators.back()].file != task.file) {
      throw QueryError(task.name() + " is defined twice, on " + tasks_[creators.back()].place() + " and on " +
                       task.place() + "; remove or rename one");
    }
    creators.push_back(place);
  }

  std::vector<store::Name> relations_of(std::size_t place) const {
    const Task& task = tasks_[place];
    const bool looks_in_own_schema = task.creation && task.creation->category == store::Category::kSqlView;
    const auto is_defined = [&](const store::Name& name) {
      return looks_in_own_schema && name != task.creation->name && !creators(name).empty();
    };
    std::vector<store::Name> relations;
    for (const store::Name& relation : task.mentions.relations)
      relations.push_back(
          with_schema(relation, looks_in_own_schema ? task.creation->name.schema : "", is_defined));
    return relations;
  }

  /// The last one before the task, or else the first.
  std::optional<std::size_t> creator_for(std::size_t task, const std::string& key) const {
    const Places& all = places(creators_, key);
    const auto next = std::ranges::lower_bound(all, task);
    return all.empty() ? std::nullopt : std::optional(next == all.begin() ? *next : *(next - 1));
  }

  void link_relations(std::size_t place) {
    const Task& task = tasks_[place];
    std::vector<store::Name> relations = relations_of(place);
    if (task.target && !task.creation) relations.push_back(*task.target);
    for (const store::Name& relation : relations) {
      if (const auto creator = creator_for(place, key_of(relation))) {
        needs_[place].push_back(*creator);
      } else if (task.sort == Sort::kDefinition && !steps_.empty()) {
        // The first step to name it is the one that makes it.
        const auto maker =
            std::ranges::find_if(steps_, [&](std::size_t i) { return tasks_[i].may_use(relation); });
        if (maker != steps_.end()) needs_[place].push_back(*maker);
        if (maker == steps_.end() && place < steps_.back()) is_late_[place] = true;
      }
    }
  }

  /// These are only guesses, so none may close a cycle.
  void link_others(std::size_t place) {
    for (const auto& [category, name] : tasks_[place].mentions.others) {
      const auto creator = creator_for(place, key_of(name, category));
      if (creator && !all_needs(*creator).contains(place)) needs_[place].push_back(*creator);
    }
  }

  /// A definition stays behind the `ALTER` and `DROP` of itself and its inputs. One that takes rows stays
  /// behind their writes too.
  void link_actions(std::size_t place) {
    const Task& task = tasks_[place];
    if (task.sort != Sort::kDefinition && !task.fills_model) return;
    const bool takes_rows = task.fills_model || (task.creation && task.creation->has_query);
    std::vector<store::Name> names;
    for (const std::size_t reader : takes_rows ? all_needs(place) : std::set{place})
      std::ranges::copy(relations_of(reader), std::back_inserter(names));
    if (task.creation) names.push_back(task.creation->name);
    for (const store::Name& name : names) {
      for (const std::size_t changer : changers(name)) {
        const Task& change = tasks_[changer];
        const bool is_input = takes_rows && (task.fills_model || name != task.creation->name);
        const bool matters = change.writes_rows() ? is_input : change.verb != "comment";
        if (changer < place && change.sort == Sort::kAction && matters) needs_[place].push_back(changer);
      }
    }
  }

  /// What takes rows from a model sees those of this run, whichever file has its `SYNC`.
  void link_filled_models(std::size_t place) {
    const Task& task = tasks_[place];
    if (task.sort == Sort::kDefinition && !(task.creation && task.creation->has_query)) return;
    for (const std::size_t reader : all_needs(place)) {
      for (const store::Name& name : relations_of(reader)) {
        for (const std::size_t changer : changers(name)) {
          if (tasks_[changer].fills_model && tasks_[changer].file != task.file &&
              !all_needs(changer).contains(place))
            needs_[place].push_back(changer);
        }
      }
    }
  }

  const std::vector<Task>& tasks_;
  std::vector<Places> needs_;
  std::vector<bool> is_late_;
  Places steps_;
  /// By name: the tasks that create it, and those that have it as their target.
  Index creators_;
  Index changers_;
};

void find_synced_tables(std::vector<Task>& tasks, const MayDefine& may_define) {
  const TaskGraph graph(tasks);
  for (std::size_t place = 0; place < tasks.size(); ++place) {
    Task& task = tasks[place];
    if (task.verb != "sync" || graph.draws_on(place, task.target.value())) continue;
    const store::Name& table = task.target.value();
    const Places& creators = graph.creators(table);
    for (const std::size_t creator : creators) tasks[creator].creation.value().is_synced = true;
    const auto writes = [&](std::size_t changer) { return tasks[changer].writes_rows(); };
    if (std::ranges::count_if(graph.changers(table), writes) > 1) continue;
    task.fills_model = !creators.empty();
    if (task.fills_model || !may_define(table)) continue;
    task.sort = Sort::kDefinition;
    task.creation = {.category = store::Category::kTable,
                     .kind = "table",
                     .name = table,
                     .body = "TABLE " + table.to_sql() + " AS FROM (" + task.query + ") LIMIT 0",
                     .has_query = true,
                     .is_synced = true,
                     .follows_query = true};
  }
}

class Scheduler {
 public:
  explicit Scheduler(const std::vector<Task>& tasks)
      : tasks_(tasks), graph_(tasks), is_placed_(tasks.size()) {}

  Places schedule() {
    std::set<std::size_t> checked;
    Places path;
    for (std::size_t task = 0; task < tasks_.size(); ++task) refuse_cycles(task, path, checked);
    for (std::size_t task = 0; task < tasks_.size(); ++task) {
      const auto is_placed = [&](std::size_t need) -> bool { return is_placed_[need]; };
      if (!is_definition(task) ||
          (std::ranges::all_of(graph_.needs(task), is_placed) && !graph_.is_late(task)))
        place(task);
    }
    for (std::size_t task = 0; task < tasks_.size(); ++task) place(task);
    return std::move(order_);
  }

 private:
  bool is_definition(std::size_t task) const { return tasks_[task].sort == Sort::kDefinition; }

  void refuse_cycles(std::size_t task, Places& path, std::set<std::size_t>& checked) const {
    if (!is_definition(task) || checked.contains(task)) return;
    if (const auto start = std::ranges::find(path, task); start != path.end()) {
      std::string cycle;
      for (const std::size_t link : std::span(start, path.end()))
        cycle += tasks_[link].name() + " (" + tasks_[link].place() + ") reads ";
      throw QueryError("these definitions form a cycle: " + cycle + tasks_[task].name());
    }
    path.push_back(task);
    for (const std::size_t need : graph_.needs(task)) refuse_cycles(need, path, checked);
    path.pop_back();
    checked.insert(task);
  }

  /// Whether it could run now, with the definitions that it needs.
  bool is_free(std::size_t task, std::set<std::size_t>& seen) const {
    if (is_placed_[task] || !seen.insert(task).second) return true;
    return (is_definition(task) || tasks_[task].fills_model) &&
           std::ranges::all_of(graph_.needs(task), [&](std::size_t need) { return is_free(need, seen); });
  }

  /// It would fail, or see the rows of the last run.
  void refuse_early_reader(std::size_t task) const {
    const Task& reader = tasks_[task];
    const auto is_placed = [&](std::size_t need) -> bool { return is_placed_[need]; };
    if (reader.sort != Sort::kAction || reader.mentions.relations.empty() ||
        std::ranges::all_of(graph_.needs(task), is_placed))
      return;
    for (const std::size_t need : graph_.all_needs(task)) {
      const Task& later = tasks_[need];
      if (is_placed(need) || is_definition(need) || later.fills_model || later.file == reader.file) continue;
      throw QueryError(
          "the statement on " + reader.place() + " needs the rows that " +
          (later.step ? "the step " + later.name() + " of " + later.file.string() : later.place()) +
          " writes later; statements that act keep their order, so move it to a file that comes after");
    }
  }

  void place_if_free(std::size_t task) {
    if (std::set<std::size_t> seen; is_free(task, seen)) place(task);
  }

  void place(std::size_t task) {
    if (is_placed_[task]) return;
    while (next_setting_ <= task) {
      const std::size_t earlier = next_setting_++;
      if (earlier < task && tasks_[earlier].sort == Sort::kSetting) place(earlier);
    }
    for (const std::size_t need : graph_.needs(task)) is_definition(task) ? place(need) : place_if_free(need);
    const bool may_read_any = !is_definition(task) && tasks_[task].mentions.may_read_any;
    for (std::size_t other = 0; (tasks_[task].step || may_read_any) && other < tasks_.size(); ++other) {
      const Task& model = tasks_[other];
      const bool is_elsewhere = model.fills_model && model.file != tasks_[task].file;
      if (may_read_any ? model.creation || is_elsewhere
                       : model.creation && tasks_[task].may_use(model.creation->name))
        place_if_free(other);
    }
    refuse_early_reader(task);
    // A setting that it drew forward may have needed it.
    if (is_placed_[task]) return;
    is_placed_[task] = true;
    order_.push_back(task);
  }

  const std::vector<Task>& tasks_;
  TaskGraph graph_;
  std::vector<bool> is_placed_;
  /// No setting before it is still to be placed.
  std::size_t next_setting_ = 0;
  Places order_;
};

}  // namespace

std::vector<Task> put_in_order(std::vector<Task> tasks, const MayDefine& may_define) {
  find_synced_tables(tasks, may_define);
  const Places order = Scheduler(tasks).schedule();
  std::vector<Task> ordered;
  for (const std::size_t place : order) ordered.push_back(std::move(tasks[place]));
  return ordered;
}

}  // namespace deltaic::projects
