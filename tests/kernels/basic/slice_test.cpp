#include "tests/support/kernel_test.hpp"

namespace framering::test {
namespace {

using Slice = KernelTest<>;
FRAMERING_ON_EACH_BACKEND(Slice);

Array counting(DType dtype, const Shape& shape, std::size_t seed = 0) {
  Array array(dtype, shape);
  for (std::size_t i = 0; i < array.bytes.size(); ++i) {
    array.bytes[i] = static_cast<std::byte>((i + seed) % 251);
  }
  return array;
}

TEST_P(Slice, CopyReturnsItsInputWhateverItsRank) {
  for (const Shape& shape : {Shape{}, Shape{1}, Shape{4097}, Shape{3, 5, 7, 2, 2}, Shape{1025, 1031}}) {
    Array input = counting(uint8, shape);
    input.frame.geometry = Geometry::from_spacing(1, 2, 3);
    const Array output = run("copy", {}, {input})[0];
    EXPECT_EQ(output.frame, input.frame);
    EXPECT_TRUE(output.bytes == input.bytes) << shape;
  }
}

TEST_P(Slice, EachJobOfABatchKeepsItsOwnBytes) {
  std::vector<Arrays> jobs(5);
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    jobs[job] = {counting(int16, {77}, job)};
  }
  const auto results = open("copy,copy", {}, {jobs[0][0].frame}, {}, {}, 5).run_batch(jobs);
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    EXPECT_EQ(results[job][0].bytes, jobs[job][0].bytes);
  }
}

TEST_P(Slice, SelectKeepsARangeAtAnyAlignment) {
  for (const std::int64_t width : {3, 4, 16}) {
    const Array input = counting(uint8, {9, width});
    const Array output = run("select", {{"range", {1, 7}}}, {input})[0];
    EXPECT_EQ(output.frame.shape, (Shape{7, width}));
    EXPECT_EQ(output.bytes, std::vector(input.bytes.begin() + width, input.bytes.begin() + 8 * width));
  }
}

TEST_P(Slice, SelectRefusesARangePastTheEnd) {
  EXPECT_THAT(error_of([&] {
                run("select", {{"range", {3, 7}}}, {counting(uint8, {9, 2})});
              }),
              Mentions("select", "[3, 7]", "only 9"));
}

}  // namespace
}  // namespace framering::test
