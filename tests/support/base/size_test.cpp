#include <plimsoll/size.hpp>
#include <random>

#include "common/rig.hpp"
#include "library/diagnostics/labels.hpp"

namespace plimsoll::test {
namespace {

TEST(Sizes, AreReadAsPeopleWriteThem) {
  for (const auto& [text, bytes] :
       std::map<std::string, std::size_t>{{"1048576", 1_MiB},
                                          {"512MiB", 512_MiB},
                                          {"8g", 8_GiB},
                                          {" 8 Gi ", 8_GiB},
                                          {"1.5 GB", 1'500'000'000},
                                          {"1.5gib", 1536_MiB},
                                          {"0.1 kB", 100},
                                          {"2T", 2_TiB},
                                          {"7 bytes", 7},
                                          {"0", 0},
                                          {"9007199254740993", 9007199254740993}}) {
    EXPECT_EQ(parse_size(text), bytes) << text;
  }
}

TEST(Sizes, ThatAreAmbiguousOrMalformedAreRefused) {
  for (const char* text :
       {"", "GiB", "-1", "1,5 GB", "1.5", "1.2.3g", "1e9", "8 gigs", "0x10", "nan", "99999999999T"}) {
    EXPECT_THAT([&] { parse_size(text); }, throws_error(ErrorCode::invalid_argument, text)) << text;
  }
}

TEST(Sizes, SurvivePrintingToWithinTheirDigits) {
  std::mt19937_64 random{1};
  for (int round = 0; round < 1000; ++round) {
    const std::size_t bytes = random() >> (15 + (random() % 49));
    const auto exact = static_cast<double>(bytes);
    EXPECT_NEAR(static_cast<double>(parse_size(format_size(bytes))), exact, exact / 190)
        << format_size(bytes);
  }
  EXPECT_EQ(format_size(SIZE_MAX), "16 EiB");
}

TEST(Budgets, AreBytesAShareOrWhatIsFree) {
  EXPECT_EQ(Budget::parse("3k").bytes(1000, 10), 3072U);
  EXPECT_EQ(Budget::parse("12.5 %").bytes(1000, 10), 125U);
  EXPECT_EQ(Budget::parse("Free").bytes(1000, 10), 10U);
  for (const char* text : {"0%", "101%", "-5%", "%", "nan%"})
    EXPECT_THROW(Budget::parse(text), Error) << text;
}

TEST(Labels, AreInternedAndCut) {
  const std::string text(1000, 'x');
  EXPECT_EQ(detail::intern_label(""), 0U);
  EXPECT_EQ(detail::intern_label("weights"), detail::intern_label(std::string{"weights"}));
  EXPECT_NE(detail::intern_label("weights"), detail::intern_label("Weights"));
  EXPECT_EQ(detail::label_text(detail::intern_label(text)), text.substr(0, detail::longest_label));
}

}  // namespace
}  // namespace plimsoll::test
