// An entry is claimed, then newest, then perhaps being read, and each state is entered before the one before it is
// left. All accesses are seq_cst, so looking at the states in that order cannot miss an entry that is in use.
#include "daemon/engine/snapshots.hpp"

namespace framering::engine {

Snapshots::Snapshots(Arena& arena, const std::vector<Pipeline::Port>& outputs, std::size_t in_flight) {
  for (const Pipeline::Port& output : outputs) {
    offsets_.push_back(bytes_);
    bytes_ += round_up(output.frame.bytes(), buffer_alignment);
  }
  // One more is the newest, and one more is being read, so `claim` always finds one.
  while (entries_.size() < in_flight + 2) {
    entries_.emplace_back().memory = arena.allocate(bytes_);
  }
}

int Snapshots::claim() {
  for (int index = 0;; index = (index + 1) % static_cast<int>(entries_.size())) {
    Entry& entry = entries_[static_cast<std::size_t>(index)];
    if (!entry.claimed && newest_ != index && being_read_ != index) {
      entry.claimed = true;
      return index;
    }
  }
}

void Snapshots::finish(int index, const BatchRecord* batch, std::uint64_t sequence) {
  Entry& entry = entries_[static_cast<std::size_t>(index)];
  if (batch != nullptr) {
    const Job& job = batch->job_list().back();
    Description& description = entry.description;
    description.sequence = sequence;
    description.tag = job.tag;
    description.flags = job.flags;
    description.timing = batch->timing;
    description.timing.submitted_ns = job.submitted_ns;
    std::copy_n(batch->outputs.begin(), offsets_.size(), description.outputs.begin());
    newest_ = index;
    newest_sequence_ = sequence;
  }
  entry.claimed = false;
  if (batch != nullptr && news_wanted_ && news_wanted_.exchange(false)) {
    on_news();
  }
}

std::optional<Snapshots::Description> Snapshots::copy_newest(Device& device, std::byte* to, Stream stream) {
  // Pieces keep the copy engine free for the producers' own transfers.
  constexpr std::size_t piece_bytes = std::size_t{2} << 20U;
  const std::lock_guard lock(reader_mutex_);
  int index = -1;
  do {
    being_read_ = index = newest_;
  } while (index != newest_);
  if (index < 0) {
    return std::nullopt;
  }
  const Entry& entry = entries_[static_cast<std::size_t>(index)];
  for (std::size_t port = 0; port < offsets_.size(); ++port) {
    const std::size_t end = offsets_[port] + entry.description.outputs[port].bytes();
    for (std::size_t at = offsets_[port]; at < end; at += piece_bytes) {
      device.copy(to + at, entry.memory + at, std::min(piece_bytes, end - at), stream);
    }
  }
  device.wait(stream);
  return entry.description;  // `being_read_` stays as it is until the next reader.
}

}  // namespace framering::engine
