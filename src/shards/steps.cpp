// Runs programs that are cut. Each member runs its parts of a round and sends their rows, which the others
// have by the next. Several views share their rounds, so a refresh takes as many as its deepest view.
#include "base/check.hpp"
#include "operators/shared_reads.hpp"
#include "shards/errand.hpp"
#include "shards/head.hpp"

namespace deltaic::shards {
namespace {

using Runs = std::vector<views::ProgramRun*>;

constexpr int kChannelBitsOfARun = 20;

void give_post(const Runs& runs, const std::shared_ptr<store::Post>& post) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    runs[i]->step().post = post;
    runs[i]->step().first_channel = i << kChannelBitsOfARun;
  }
}

/// The same for a post that outlives them.
void give_post(const Runs& runs, store::Post& post) {
  give_post(runs, std::shared_ptr<store::Post>(&post, [](auto*) {}));
}

/// Returns the shards' last answers.
std::vector<std::string> drive(Job& job, const Runs& runs) {
  give_post(runs, job.post());
  std::size_t rounds = 1;
  for (const views::ProgramRun* run : runs) {
    const plan::Cut& cut = run->program().cut.value();
    rounds = std::max(rounds, cut.rounds + (cut.ends_on_shards ? 1 : 0));
  }
  std::vector<std::string> answers;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (views::ProgramRun* run : runs) run->send(round);
    answers = job.round(round + 1 == rounds);
  }
  return answers;
}

/// What a shard's plan must have in common with the head's.
std::string outline_of(const views::ViewProgram& program) {
  const plan::Cut cut = program.cut.value_or(plan::Cut());
  store::RecordWriter out;
  write_numbers(out, {cut.exchanges, cut.rounds, std::uint64_t{cut.ends_on_shards}});
  out.bytes(program.notes.encode());
  return out.finish();
}

views::ViewNotes notes_in(std::string_view outline) {
  store::RecordReader in(outline);
  read_numbers(in);
  return views::ViewNotes::decode(in.text());
}

/// What one member's operators have found out about the clock, and what they have recomputed.
void write_findings(store::RecordWriter& out, const operators::Step& step) {
  out.number(step.clock.due);
  out.list(step.clock.awaited.value_or(operators::Watermarks()),
           [](store::RecordWriter& item, const auto& awaited) {
             item.number(awaited.first);
             item.number(awaited.second);
           });
  out.list(step.recomputed, [](store::RecordWriter& item, const std::string& reason) { item.bytes(reason); });
}

void add_findings(store::RecordReader& in, operators::Step& step) {
  step.clock.wake_at(static_cast<store::Time>(in.number()));
  for (const auto& [input, time] :
       in.list([](auto& item) { return std::pair{item.number(), item.number()}; }))
    step.clock.await(input, static_cast<store::Time>(time));
  for (std::string& reason : in.list([](auto& item) { return item.text(); })) {
    if (std::ranges::count(step.recomputed, reason) == 0) step.recomputed.push_back(std::move(reason));
  }
}

class Steps {
 public:
  Steps(Scene scene, store::RecordReader& opening) : scene_(scene) {
    store::Transaction& transaction = scene.transaction;
    scene.place.now = static_cast<store::Time>(opening.number());
    // A watermark is that of the whole table.
    for (const auto& [id, time] :
         opening.list([](auto& item) { return std::pair{item.number(), item.number()}; })) {
      transaction.edit_contents(id, [watermark = static_cast<store::Time>(time)](store::Contents& contents) {
        contents.timeline.watermark = watermark;
      });
    }
    Runs runs;
    while (!opening.at_end()) {
      const store::ObjectPtr view = transaction.get(opening.number());
      const auto start = static_cast<views::Start>(opening.number());
      const views::ViewProgram& program = *programs_.emplace_back(program_of(*view, opening.bytes()));
      check(start != views::Start::kState || program.fits(view->progress.fingerprint),
            "a shard's state does not fit its plan");
      runs.push_back(&steps_.emplace_back(scene.place.runner, transaction, view->id, program, start, &reads_)
                          .program_run());
    }
    give_post(runs, scene.post);
  }

  void round(store::RecordReader& /*body*/, bool is_last, store::RecordWriter& answer) {
    {
      // Only a step that is alone may run DuckDB's queries, and then it sees to this itself.
      std::optional<views::ReadingScope> reading;
      if (steps_.size() > 1) reading.emplace(scene_.place.runner.connection());
      parallel_for(steps_.size(), steps_.size() > 1, [&](Worker, std::size_t i) {
        steps_[i].program_run().send(round_);
        if (is_last) steps_[i].run();
      });
    }
    ++round_;
    for (std::size_t i = 0; is_last && i < steps_.size(); ++i) {
      steps_[i].finish();
      write_findings(answer, steps_[i].program_run().step());
    }
  }

 private:
  std::shared_ptr<const views::ViewProgram> program_of(const store::Object& view,
                                                       std::string_view outline) const {
    const store::Transaction& transaction = scene_.transaction;
    Workplace::Compiled& known = scene_.place.programs[view.id];
    const auto is_current = [&](const auto& dependency) {
      const store::ObjectPtr object = transaction.find(dependency.first);
      return object && object->definition == dependency.second;
    };
    const auto is_the_same = [&](const sql::UserFunctionPtr& function) {
      return transaction.note(sql::function_note(function->name)) == function->signature();
    };
    if (known.definition == view.definition && known.outline == outline &&
        std::ranges::all_of(known.program->dependencies, is_current) &&
        std::ranges::all_of(known.program->functions, is_the_same))
      return known.program;
    auto program = std::make_shared<const views::ViewProgram>(
        scene_.place.runner.compile(transaction, view.definition->sql, notes_in(outline), view.kind()));
    check(outline_of(*program) == outline, "a shard has made another plan than the head");
    known = {std::string(outline), view.definition, program};
    return program;
  }

  Scene scene_;
  operators::SharedReads reads_{scene_.transaction};
  std::vector<std::shared_ptr<const views::ViewProgram>> programs_;
  std::deque<views::ViewStep> steps_;
  std::size_t round_ = 0;
};

class RunOnce {
 public:
  RunOnce(Scene scene, store::RecordReader& opening) {
    views::ViewRunner& runner = scene.place.runner;
    scene.place.now = static_cast<store::Time>(opening.number());
    const auto view = read_object(opening).definition;
    const views::ViewNotes notes = notes_in(view->plan_notes);
    program_ = opening.flag() ? runner.load(scene.transaction, view->sql, notes)
                              : runner.compile(scene.transaction, view->sql, notes, view->kind);
    check(outline_of(program_) == view->plan_notes, "a shard has made another plan than the head");
    give_post({&run_.emplace(runner, scene.transaction, program_,
                             views::Occasion{nothing_, false, scene.place.now})},
              scene.post);
  }

  void round(store::RecordReader& /*body*/, bool /*is_last*/, store::RecordWriter& /*answer*/) {
    run_.value().send(round_++);
  }

 private:
  store::Progress nothing_;
  views::ViewProgram program_;
  std::optional<views::ProgramRun> run_;
  std::size_t round_ = 0;
};

}  // namespace

void Head::run_rounds(store::Transaction& transaction, const std::vector<views::ViewStep*>& steps) {
  const auto began = std::chrono::steady_clock::now();
  catch_up(transaction);
  Runs runs;
  std::set<store::ObjectId> watermarked;
  for (views::ViewStep* step : steps) {
    const views::ViewProgram& program = runs.emplace_back(&step->program_run())->program();
    watermarked.insert(program.watermarked.begin(), program.watermarked.end());
  }
  store::RecordWriter out;
  out.number(transaction.now());
  out.list(watermarked, [&](store::RecordWriter& item, store::ObjectId id) {
    item.number(id);
    item.number(transaction.get(id)->contents.timeline.watermark);
  });
  for (views::ViewStep* step : steps) {
    out.number(step->view());
    out.number(static_cast<std::uint64_t>(step->start()));
    out.bytes(outline_of(step->program_run().program()));
  }
  Job job(link_, transaction, Task::kSteps, out.finish());
  job.let_write(transaction);
  for (const std::string& answer : drive(job, runs)) {
    store::RecordReader in(answer);
    for (views::ProgramRun* run : runs) add_findings(in, run->step());
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
  for (views::ViewStep* step : steps) step->add_seconds(elapsed.count() / static_cast<double>(steps.size()));
}

void Head::run_once(const store::Transaction& transaction, const store::Kind& kind, views::ProgramRun& run,
                    std::optional<std::size_t> sole) {
  const views::ViewProgram& program = run.program();
  store::RecordWriter out;
  out.number(run.step().clock.now);
  write_object(out, {.definition = std::make_shared<const store::Definition>(store::Definition{
                         .kind = kind, .sql = program.query, .plan_notes = outline_of(program)}),
                     .contents = {.layouts = std::make_shared<const std::vector<store::Layout>>()}});
  out.number(program.is_saved_plan ? 1 : 0);
  Job job(link_, transaction, Task::kRunOnce, out.finish(), sole);
  drive(job, {&run});
}

Errand begin_steps(Scene scene, store::RecordReader& opening) { return errand_of<Steps>(scene, opening); }

Errand begin_run_once(Scene scene, store::RecordReader& opening) {
  return errand_of<RunOnce>(scene, opening);
}

}  // namespace deltaic::shards
