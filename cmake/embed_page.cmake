# Run with -P. Joins the files of the report's page in FOLDER, and writes them to OUTPUT as C++ strings.

cmake_minimum_required(VERSION 3.25)

function(join variable)
  set(all "\n")
  foreach(name IN LISTS ARGN)
    file(READ ${FOLDER}/${name} text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

# The page's policy lets only the style and the script with these hashes take effect. It wants them in Base64.
function(policy_hash variable text)
  set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hash "${text}")
  set(encoded "")
  foreach(start RANGE 0 63 3)
    string(SUBSTRING ${hash}00 ${start} 3 twelve_bits)
    foreach(part ">> 6" "& 63")
      math(EXPR index "0x${twelve_bits} ${part}")
      string(SUBSTRING ${digits} ${index} 1 digit)
      string(APPEND encoded ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${variable} sha256-${encoded}= PARENT_SCOPE)
endfunction()

file(GLOB styles RELATIVE ${FOLDER} ${FOLDER}/*.css)
file(GLOB scripts RELATIVE ${FOLDER} ${FOLDER}/*.js)
join(style ${styles})
join(script ${scripts})
set(script "\n\"use strict\";${script}main();\n")
policy_hash(style_hash "${style}")
policy_hash(script_hash "${script}")

set(data ")page\"};\nconstexpr std::string_view page_after_data{R\"page(")
file(READ ${FOLDER}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#include \"command/render/page_shell.hpp\"
#pragma GCC diagnostic ignored \"-Woverlength-strings\"
namespace plimsoll::detail::report {
constexpr std::string_view page_before_data{R\"page(${page})page\"};
}
")
