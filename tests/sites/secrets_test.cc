#include "interpose/sites/secrets.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace lockstep {
namespace {

// Arguments are parted by '|'.
std::string Masked(std::string arguments) {
  std::ranges::replace(arguments, '|', '\0');
  return MaskedCommand(arguments + '\0');
}

TEST(Secrets, AreMaskedInEveryFormOfArgument) {
  EXPECT_EQ(Masked("a.py|--hf-token|two words|--lr|3"), "a.py --hf-token *** --lr 3");
  EXPECT_EQ(Masked("a.py|--db_Password=x y|-v"), "a.py --db_Password=*** -v");
  EXPECT_EQ(Masked("env|HF_TOKEN=x|wandb.key=y"), "env HF_TOKEN=*** wandb.key=***");
  EXPECT_EQ(Masked("sh|-c|a.py --apiKey 'x y'"), "sh -c a.py --apiKey ***");
  EXPECT_EQ(Masked(R"(--config|{"token": "x"})"), R"(--config {"token":***)");
  EXPECT_EQ(Masked("--data|https://me:x@host/a@b"), "--data https://***@host/a@b");
}

TEST(Secrets, LeaveOtherArgumentsAlone) {
  EXPECT_EQ(Masked("token|--tokenizer|gpt2|--max-tokens=5||s3://b/a@b|--key"),
            "token --tokenizer gpt2 --max-tokens=5  s3://b/a@b --key");
}

}  // namespace
}  // namespace lockstep
