// The kernel without Python, for a processor that the tests can only emulate.
// Usage: replay TABLES_FOLDER TEXT_FILE... prints the instruction set, then each file's ids.
#include <fstream>
#include <iostream>
#include <list>
#include <sstream>

#include "encode/batch.hpp"

int main(int count, char** arguments) {
  using namespace lexel;
  std::list<Buffer<u8>> files;
  const auto read = [&](const std::string& path) {
    std::ostringstream stream;
    stream << std::ifstream(path, std::ios::binary).rdbuf();
    const std::string bytes = stream.str();
    files.emplace_back().append({reinterpret_cast<const u8*>(bytes.data()), bytes.size()});
    return files.back().span();
  };
  const Tables tables([&](const std::string& name) { return read(arguments[1] + ("/" + name)); });
  Cache cache(1 << 20);
  const Request request{tables, *instruction_sets()[0], cache, true, false};
  std::cout << request.loops.name << "\n";
  for (int i = 2; i < count; ++i) {
    const Span<u8> bytes = read(arguments[i]);
    const Text text{bytes.data, bytes.size, Text::Form::kUtf8};
    const Rows rows = encode_rows(request, {&text, 1}, sizeof(u32), 2, [] {});
    for (size_t at = 0; at < rows.ids.size; at += 4) std::cout << load<u32>(&rows.ids[at]) << " ";
    std::cout << "\n";
  }
}
