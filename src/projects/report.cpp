// How a run's reports are printed.
#include <iomanip>
#include <sstream>
#include "connectors/formats/encoding.hpp"
#include "connectors/formats/formatter.hpp"
#include "deltaic/pipeline.hpp"
#include "deltaic/text.hpp"

namespace deltaic {
namespace {

std::string as_record(const StepReport& report) {
  std::string record;
  for (const auto& [key, text] : {std::pair{"name", &report.name},
                                  {"kind", &report.kind},
                                  {"outcome", &report.outcome},
                                  {"reason", &report.reason}}) {
    record += (record.empty() ? "{\"" : ",\"") + std::string(key) + "\":";
    connectors::append_json_string(connectors::as_utf8(*text), record);
  }
  record += ",\"rows\":" + std::to_string(report.rows) +
            ",\"seconds\":" + duckdb::Value::DOUBLE(report.seconds).ToString();
  if (!report.result) return record + "}";
  std::ostringstream lines;
  report.result->write(lines, Format::kNdjson);
  std::string rows = std::move(lines).str();
  if (!rows.empty()) rows.pop_back();
  std::ranges::replace(rows, '\n', ',');
  return record + ",\"result\":[" + rows + "]}";
}

}  // namespace

std::string to_string(const StepReport& report) {
  std::ostringstream line;
  line << std::left << std::setw(24) << printable(report.name) << ' ' << std::setw(11) << report.outcome
       << std::right << std::setw(11) << report.rows << (report.rows == 1 ? " row " : " rows")
       << std::setw(10) << std::fixed << std::setprecision(1) << report.seconds * 1000 << " ms";
  if (!report.reason.empty()) line << "  " << printable(report.reason.substr(0, report.reason.find('\n')));
  return std::move(line).str();
}

void print(const StepReport& report, Format format, std::ostream& out, std::ostream& log) {
  if (format == Format::kNdjson) {
    out << as_record(report) + '\n';
  } else if (report.result) {
    report.result->write(out, format);
  } else if (report.kind != "run") {
    // The failure of a run comes as its error.
    (format == Format::kTable ? out : log) << to_string(report) + '\n';
  }
  out.flush();
}

}  // namespace deltaic
