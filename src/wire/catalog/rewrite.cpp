#include "wire/catalog/rewrite.hpp"

#include "sql/tokens.hpp"

namespace deltaic::wire {
namespace {

using WordSet = std::set<std::string_view>;

const WordSet kSessionFunctions{"version", "current_setting_", "set_config", "pg_backend_pid",
                                "pg_advisory_unlock_all"};
const WordSet kUserWords{"current_user", "session_user", "current_role"};
/// A cast to one of these turns a name into an oid, or an oid into a name.
const WordSet kAliasTypes{"regclass", "regtype", "regproc", "regnamespace", "regrole"};
/// In PostgreSQL these are oids that show as names, and zero as a dash. Here they are the names.
const WordSet kFunctionColumns{"typinput", "typoutput", "typreceive", "typsend"};
/// These are lists, and show as numbers with spaces between them.
const WordSet kVectorColumns{"indkey", "indoption", "indclass", "indcollation"};
const WordSet kTextTypes{"name", "\"char\""};
/// These are no function, although a bracket follows.
const WordSet kBeforeBrackets{"select", "where", "and",  "or",   "not", "on",   "in",
                              "when",   "then",  "else", "case", "by",  "from", "as"};
/// BI tools write the bounds of a range of time with these.
const std::map<std::string_view, std::string_view> kTimeFormats{
    {"'yyyy-mm-dd'", "'%Y-%m-%d'"},
    {"'yyyy-mm-dd hh24:mi:ss'", "'%Y-%m-%d %H:%M:%S'"},
    {"'yyyy-mm-dd hh24:mi:ss.ms'", "'%Y-%m-%d %H:%M:%S.%g'"},
    {"'yyyy-mm-dd hh24:mi:ss.us'", "'%Y-%m-%d %H:%M:%S.%f'"}};

bool is_word(std::string_view token) {
  return std::isalpha(static_cast<unsigned char>(token.front())) != 0 || token.front() == '_' ||
         token.front() == '"';
}

class Rewriter {
 public:
  Rewriter(std::span<const std::string_view> tokens, const CatalogNames& names)
      : tokens_(tokens), names_(names) {}

  Rewritten run() {
    while (next_ < tokens_.size()) step();
    if (!is_ours_) return {sql::text_of(tokens_)};
    std::string text;
    for (const std::string& piece : out_) text.append(piece).append(piece == "$" ? "" : " ");
    return {text, reads_definitions_};
  }

 private:
  std::string word(std::size_t ahead = 0) const {
    return next_ + ahead < tokens_.size() ? duckdb::StringUtil::Lower(std::string(tokens_[next_ + ahead]))
                                          : "";
  }
  std::string last() const { return out_.empty() ? "" : duckdb::StringUtil::Lower(out_.back()); }
  void emit(std::string piece, std::size_t taken = 1) {
    out_.push_back(std::move(piece));
    next_ += taken;
  }
  /// In place of the next token.
  void emit_ours(std::string_view prefix, const std::string& name) {
    is_ours_ = true;
    reads_definitions_ |= !kSessionFunctions.contains(name);
    emit(std::string(prefix) + name);
  }

  void step() {
    const std::string now = word();
    if (now == "operator" && word(1) == "(" && word(2) == "pg_catalog") return take_operator();
    if ((now == "to_date" || now == "to_timestamp") && last() != "." && word(1) == "(" && word(3) == "," &&
        kTimeFormats.contains(word(4)) && word(5) == ")")
      return take_time(now == "to_date" ? "DATE" : "TIMESTAMPTZ");
    if (now == "collate" && (word(1) == "pg_catalog" || word(1) == "\"c\""))
      return static_cast<void>(next_ += word(2) == "." ? 4 : 2);
    if (now == "information_schema" && word(1) == "." && names_.information.contains(word(2))) {
      next_ += 2;
      return word(1) == "." ? emit(word()) : emit_ours(kInformationPrefix, word());
    }
    const bool is_qualified = (now == "pg_catalog" || now == "\"pg_catalog\"") && word(1) == ".";
    is_ours_ |= is_qualified;
    next_ += is_qualified ? 2 : 0;
    if (next_ < tokens_.size()) take_name(is_qualified);
  }

  /// `OPERATOR(pg_catalog.~)`. The tokenizer may or may not part the dot from the sign.
  void take_operator() {
    std::string sign;
    for (next_ += 3; !word().empty() && word() != ")"; ++next_) sign += word();
    emit(sign.substr(sign.starts_with('.') ? 1 : 0));
  }

  void take_time(const std::string& type) {
    is_ours_ = true;
    emit("CAST(strptime(" + std::string(tokens_[next_ + 2]) + ", " + std::string(kTimeFormats.at(word(4))) +
             ") AS " + type + ")",
         6);
  }

  void take_name(bool is_qualified) {
    const std::string now = word();
    const std::string before = last();
    const bool is_type = before == "::" || (before == "as" && word(1) == ")" && is_in_cast());
    if (is_type && kAliasTypes.contains(now)) return cast_by_function(now);
    if (is_type && kTextTypes.contains(now)) return emit("text");
    if (is_type && now == "oid" && word(1) == "[") return emit("uinteger");
    if (now == "json_build_object" && word(1) == "(") return emit("json_object");
    if (is_type && now == "int2vector") return emit("int2[]");
    if (now == "0" && out_.size() > 1 && kFunctionColumns.contains(out_[out_.size() - 2])) return emit("'-'");
    if (kVectorColumns.contains(now) && (word(1) == "," || word(1) == "from") &&
        open_bracket(out_.size()) == 0)
      return emit(now + " .array_to_string(' ') AS " + now);
    if (before == ".") return emit(std::string(tokens_[next_]));
    for (const std::string& function : {now, now + "_"}) {
      if (word(1) == "(" && names_.functions.contains(function)) return emit_ours(kCatalogPrefix, function);
    }
    if (kUserWords.contains(now) && word(1) != "(" && before != "as") {
      is_ours_ = true;
      return emit(std::string(kCatalogPrefix) + now + "_()");
    }
    const bool may_be_table =
        is_qualified || before == "from" || before == "join" || before == "," || before == "(";
    if (may_be_table && word(1) != "." && names_.views.contains(now)) return emit_ours(kCatalogPrefix, now);
    emit(std::string(tokens_[next_]));
  }

  /// No driver's expression is longer, and the time stays in step with the text.
  static std::size_t farthest_before(std::size_t end) { return end - std::min<std::size_t>(end, 1000); }

  /// The place of the bracket that is open at `end`, or zero.
  std::size_t open_bracket(std::size_t end) const {
    const std::size_t limit = farthest_before(end);
    for (int depth = 0; end-- > limit;) {
      depth += out_[end] == ")" || out_[end] == "]" ? 1 : out_[end] == "(" || out_[end] == "[" ? -1 : 0;
      if (depth < 0) return end;
    }
    return 0;
  }

  bool is_in_cast() const {
    const std::size_t bracket = open_bracket(out_.size());
    return bracket > 0 && duckdb::StringUtil::CIEquals(out_[bracket - 1], "cast");
  }

  /// Of the operand that ends before `end`, and to which `::` would apply.
  std::size_t start_of_operand(std::size_t end) const {
    for (const std::size_t limit = farthest_before(end);;) {
      std::size_t start = end - 1;
      const bool is_subscript = out_[start] == "]";
      if (is_subscript || out_[start] == ")") {
        start = open_bracket(start);
        if (!is_subscript && start > 0 && is_word(out_[start - 1]) &&
            !kBeforeBrackets.contains(duckdb::StringUtil::Lower(out_[start - 1])))
          --start;
      }
      if (start > 0 && out_[start - 1] == "$") --start;
      const bool is_member = start > 1 && (out_[start - 1] == "." || out_[start - 1] == "::");
      if (start <= limit || (!is_subscript && !is_member)) return start;
      end = is_subscript ? start : start - 1;
    }
  }

  void cast_by_function(const std::string& type) {
    const std::string function = std::string(kCatalogPrefix) + type;
    is_ours_ = reads_definitions_ = true;
    const bool is_short = last() == "::";
    out_.pop_back();
    if (!is_short) {
      out_[open_bracket(out_.size()) - 1] = function;
      ++next_;
      return;
    }
    const std::size_t start =
        out_.empty() ? 0 : std::max(start_of_operand(out_.size()), farthest_before(out_.size()));
    out_.insert(out_.begin() + static_cast<std::ptrdiff_t>(start), {function, "("});
    emit(")");
  }

  std::span<const std::string_view> tokens_;
  const CatalogNames& names_;
  std::size_t next_ = 0;
  std::vector<std::string> out_;
  bool is_ours_ = false;
  bool reads_definitions_ = false;
};

}  // namespace

Rewritten rewrite_for_catalog(std::span<const std::string_view> tokens, const CatalogNames& names) {
  return Rewriter(tokens, names).run();
}

std::string column_name(const std::string& given) {
  constexpr std::string_view kStart = "\"system\".deltaic_pg.";
  if (!given.starts_with(kStart)) return given;
  std::string name = given.substr(kStart.size(), given.find('(') - kStart.size());
  std::erase(name, '"');
  return name.substr(0, name.find_last_not_of('_') + 1);
}

}  // namespace deltaic::wire
