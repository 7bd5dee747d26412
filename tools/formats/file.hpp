// Files as bytes: an input that may be gzipped, and an output that appears only when it is whole.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

struct gzFile_s;

namespace framering::formats {

class InputFile {
 public:
  /// Deflate packs at most this many bytes into one.
  static constexpr std::uint64_t best_deflate_ratio = 1032;

  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool gzipped() const { return packed_ != nullptr; }
  /// As stored.
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// The first `most` bytes, or all if there are fewer.
  std::string head(std::size_t most);
  /// Throws if the file ends early.
  void read(std::uint64_t offset, std::span<std::byte> into);
  /// Throws if the file is too small to hold `bytes`. A gzipped file's checksum is tested on reading that far.
  void expect(std::uint64_t bytes);
  /// Throws for `reason` if `text` follows the expected bytes. A gzipped file is tested on reading that far.
  void forbid_sequel(std::string_view text, std::string_view reason);

 private:
  void check_sequel();
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> into);

  std::string name_;
  int descriptor_ = -1;
  gzFile_s* packed_ = nullptr;
  std::uint64_t size_ = 0;
  std::uint64_t expected_ = 0;
  std::string forbidden_;
  std::string why_forbidden_;
};

class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path, bool gzipped = false);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Closes the file, under a hidden name.
  void finish();
  /// Renames it.
  void commit();

 private:
  [[noreturn]] void fail() const;
  void discard();

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path hidden_;
  bool is_linked_ = false;  ///< The file exists as `hidden_`.
  int descriptor_ = -1;
  gzFile_s* packed_ = nullptr;
};

}  // namespace framering::formats
