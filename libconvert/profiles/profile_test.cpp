#include "libconvert/profiles/profile.h"

#include <gtest/gtest.h>

#include <utility>

#include "libconvert/expand/provenance.h"
#include "libconvert/ops/builder.h"

namespace msconv {
namespace {

using Names = std::vector<std::pair<std::string, std::string>>;

TEST(Releases, AreInOrder) {
  std::string names;
  for (const Profile& release : all_releases()) names += release.name + " ";
  EXPECT_EQ(names, "1.x 2.0.0a0 2.0.0rc1 2.0.0 2.1.0 2.2.11 2.3.0rc1 2.3.0 2.4.0 2.5.0 2.7.0 2.10.0 ");
  EXPECT_EQ(find_release("").name, "2.10.0");
}

TEST(Releases, AKnownVersionNeedsNoNote) {
  for (const Profile& release : all_releases()) {
    EXPECT_EQ(&find_release(release.name), &release);
    EXPECT_FALSE(note_on_release(release.name).has_value());
  }
}

TEST(Releases, AVersionInBetweenTakesTheNearestEarlierOneAndSaysSo) {
  const Names cases{{"1.8.1", "1.x"},           {"1.10", "1.x"},  {"2.0.0-alpha", "2.0.0a0"},     {"2.2.0", "2.1.0"},
                    {"2.3.0rc2", "2.3.0rc1"},   {"2.6", "2.5.0"}, {"2.5.0.dev20250119", "2.5.0"}, {"2.9.0", "2.7.0"},
                    {"v2.3.0.RC1", "2.3.0rc1"}, {"3", "2.10.0"}};
  for (const auto& [version, profile] : cases) {
    EXPECT_EQ(find_release(version).name, profile) << version;
    const Diagnostic note = note_on_release(version).value();
    EXPECT_EQ(note.rule->label, "release.nearest-profile");
    EXPECT_NE(note.message.find("taken as " + profile), std::string::npos) << note.message;
  }
}

TEST(Releases, RefuseWhatIsNoVersion) {
  for (const char* version : {"0.7", "latest", "2.", "2..1", "2.1.0.0", "-2", "2.1x", "99999999999999999999"}) {
    EXPECT_THROW(find_release(version), Error) << version;
  }
}

TEST(Releases, InheritTraitsUntilOneChanges) {
  EXPECT_EQ(find_release("2.1.0").traits.number("gelu_grad_cubic"), 0.134141);
  EXPECT_EQ(find_release("2.10.0").traits.number("gelu_grad_cubic"), 0.134145);
}

TEST(Releases, NameTheOneThatAddsAnOperator) {
  const Profile& oldest = all_releases().front();
  EXPECT_EQ(release_that_adds("Add", oldest), nullptr);
  for (const Profile& release : all_releases()) {
    const Json* added = release.file.find("adds_operators");
    if (added == nullptr) continue;
    for (const auto& [op, source] : added->as_object()) {
      EXPECT_EQ(release_that_adds(op, oldest), &release) << op;
      EXPECT_EQ(release_that_adds(op, release), nullptr) << op;
    }
  }
}

TEST(Releases, ChangeOnlyTraitsThatTheOldestDefinesAndGiveSources) {
  for (const Profile& release : all_releases()) {
    for (const auto& [name, trait] : release.file.at("traits").as_object()) {
      EXPECT_TRUE(all_releases().front().traits.has(name)) << name;
      EXPECT_FALSE(trait.at("source").as_string().empty()) << name;
    }
  }
}

TEST(Releases, ListOnlyExpansionsThatExist) {
  for (const Profile& release : all_releases()) {
    const Json* entries = release.file.find("expansions");
    if (entries == nullptr) continue;
    for (const Json& entry : entries->as_array()) {
      for (const Json& name : entry.at("operators").as_array()) {
        const OpDef* op = find_op(name.as_string());
        ASSERT_NE(op, nullptr) << name.as_string();
        EXPECT_EQ(op->name, name.as_string());
        EXPECT_NE(expansion_of(*op), nullptr) << op->name;
        EXPECT_EQ(note_on_expansion(op->name, release).has_value(), entry.find("inferred") != nullptr) << op->name;
      }
    }
  }
}

TEST(Chips, AreFoundByNameAliasOrSoc) {
  const Names cases{{"ascend910b", "ascend910b"},
                    {"Ascend910B", "ascend910"},
                    {"Ascend910B2", "ascend910b"},
                    {"ascend910b4-1", "ascend910b"},
                    {"ascend910c", "ascend910_93"},
                    {"Ascend910_9391", "ascend910_93"},
                    {"Ascend310P3", "ascend310p"},
                    {"Ascend950PR_9599", "ascend950"},
                    {"GPU", "gpu"},
                    {"", ""}};
  for (const auto& [name, chip] : cases) EXPECT_EQ(find_chip(name).name, chip) << name;
  EXPECT_THROW(find_chip("ASCEND910B"), Error);  // Either generation.
  EXPECT_THROW(find_chip("Ascend910B9"), Error);
}

TEST(Chips, HaveTheirDocumentedNumerics) {
  const Attrs& first = find_chip("ascend910").traits;
  EXPECT_TRUE(first.flag("saturates_float16"));
  EXPECT_FALSE(first.flag("has_bfloat16"));
  const Attrs& a2 = find_chip("ascend910b").traits;
  EXPECT_FALSE(a2.flag("saturates_float16"));
  EXPECT_EQ(a2.text("process"), "aicore");
  EXPECT_EQ(a2.integer("matmul_fraction_bits"), 23);
  EXPECT_EQ(a2.integer("convolution_fraction_bits"), 11);
  EXPECT_EQ(find_chip("").traits.integer("convolution_fraction_bits"), 23);
}

}  // namespace
}  // namespace msconv
