#include <limits>

#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "libverify/runners/survey.h"

namespace app {
namespace {

class Doctor : public Command {
  void declare(Arguments& arguments) override {
    arguments.option("--device", "N", "The card to test (default: 0)", [this](const std::string& text) {
      options_.device = std::to_string(parse_count(text, 0, std::numeric_limits<int32_t>::max()));
    });
    arguments
        .option("--python", "PYTHON", "An interpreter to look for frameworks in, in place of the default one",
                [this](const std::string& text) { options_.pythons.push_back(text); })
        .repeatable();
    add_precision_mode_option(arguments, options_.runner);
    add_timeout_option(arguments, options_.runner);
    json_.declare(arguments);
  }

  ExitStatus run() override {
    const msverify::Survey survey = msverify::survey_machine(options_);
    if (!json_.silences_text()) {
      for (const std::string& line : msverify::survey_text(survey.report)) print(msconv::printable(line) + "\n");
    }
    json_.write(survey.report);
    if (survey.lacks_what_was_named) return ExitStatus::Trouble;
    return survey.self_test_failed ? ExitStatus::Negative : ExitStatus::Success;
  }

  msverify::SurveyOptions options_;
  JsonOutput json_;
};

const Subcommand<Doctor> kDoctor("doctor", "Show the cards, frameworks and libraries found, and test a card",
                                 {"msverify doctor", "msverify doctor --device 1 --python env/bin/python --json -"});

}  // namespace
}  // namespace app
