// The one file that includes Valijson, which is slow to compile.
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "apps/testing/program.h"
#include "libconvert/support/files.h"
#include "libconvert/testing/paths.h"

namespace app::testing {

std::string schema_errors(const std::string& name, const std::string& text) {
  using Adapter = valijson::adapters::NlohmannJsonAdapter;
  const std::string path = msconv::testing::source_path("schemas/" + name + ".schema.json");
  const nlohmann::json definition = nlohmann::json::parse(msconv::read_file(path));
  valijson::Schema schema;
  valijson::SchemaParser().populateSchema(Adapter(definition), schema);

  const nlohmann::json document = nlohmann::json::parse(text);
  valijson::ValidationResults results;
  if (valijson::Validator().validate(schema, Adapter(document), &results)) return "";
  std::string errors = "not valid:\n";
  for (const valijson::ValidationResults::Error& error : results) {
    for (const std::string& step : error.context) errors += step;
    errors += ": " + error.description + "\n";
  }
  return errors;
}

}  // namespace app::testing
