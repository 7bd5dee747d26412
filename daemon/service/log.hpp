// The daemon's log: standard error, or the journal with structured fields when that is where standard error goes.
// Control characters are escaped here, so no caller can forge a line.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace framering::log {

enum class Level { debug, info, warning, error };
/// Journal fields, such as FRAMERING_PIPELINE.
using Fields = std::vector<std::pair<std::string, std::string>>;

void start();
/// "debug", "info", "warning" or "error".
void set_level(const std::string& name);
void write(Level level, const std::string& message, const Fields& fields = {});

inline void debug(const std::string& message, const Fields& fields = {}) { write(Level::debug, message, fields); }
inline void info(const std::string& message, const Fields& fields = {}) { write(Level::info, message, fields); }
inline void warning(const std::string& message, const Fields& fields = {}) { write(Level::warning, message, fields); }
inline void error(const std::string& message, const Fields& fields = {}) { write(Level::error, message, fields); }

}  // namespace framering::log
